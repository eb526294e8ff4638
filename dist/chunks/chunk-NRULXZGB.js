import{createRequire as __require}from"node:module";const require=__require(import.meta.url);
var e=class extends Error{},s=class extends Error{causeId;detail;constructor(a,r,d){super(r),this.causeId=a,this.detail=d}};export{e as a,s as b};
