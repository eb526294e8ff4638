import{createRequire as __require}from"node:module";const require=__require(import.meta.url);
import{b as a,c as b,d as c}from"./chunk-HRHBAIKG.js";import"./chunk-E6X24YTX.js";import"./chunk-C7IUMFZ6.js";import"./chunk-D3X7TU74.js";export{c as explainText,b as rankCauses,a as toFinding};
