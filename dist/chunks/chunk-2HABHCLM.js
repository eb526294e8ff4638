import{createRequire as __require}from"node:module";const require=__require(import.meta.url);
var T=/^ACTIONS_(RUNTIME|CACHE|RESULTS|ID_TOKEN)_|^(GITHUB|GH|INPUT)_TOKEN$|^GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)$/;function s(t={}){let n=Object.entries(process.env).filter(([e,r])=>r!==void 0&&!T.test(e));return{...Object.fromEntries(n),...t}}export{s as a};
