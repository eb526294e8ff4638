import{createRequire as __require}from"node:module";const require=__require(import.meta.url);
import{a as s}from"./chunk-IH7Z3HZU.js";import{E as e}from"./chunk-2IH3DEMU.js";function k(o,i,c){let n=[{kind:"native"},...s(o).map(({kind:t,label:p})=>({kind:t,subject:p}))].map(t=>({...t,status:"skipped",skipReason:i,skip:c,findings:[]}));return{report:e(n),attachments:[]}}export{k as a};
