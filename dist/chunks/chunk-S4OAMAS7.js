import{createRequire as __require}from"node:module";const require=__require(import.meta.url);
import{b as t}from"./chunk-ITKMRT66.js";import{relative as i,resolve as o}from"node:path";function n(r){return t(r)??o(process.env.GITHUB_WORKSPACE??".")}function f(r,e){return i(n(r),o(r,e)).replaceAll("\\","/")}export{n as a,f as b};
