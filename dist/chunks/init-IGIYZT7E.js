import{createRequire as __require}from"node:module";const require=__require(import.meta.url);
import{c as I}from"./chunk-AET3HZE5.js";import"./chunk-ARWHPDKP.js";import{e as T}from"./chunk-4BFJMGTH.js";import"./chunk-TJFCFOPS.js";import{a as w,b as v}from"./chunk-ITKMRT66.js";import{a as S}from"./chunk-YICKK2C4.js";import{e as b}from"./chunk-2PVJVRM5.js";import"./chunk-G27AGWIU.js";import{e as E}from"./chunk-YC34EJXS.js";import{b as N}from"./chunk-756QDTQG.js";import{a as y}from"./chunk-NRULXZGB.js";import"./chunk-D3X7TU74.js";import{existsSync as ce,mkdirSync as ae,writeFileSync as ue}from"node:fs";import{dirname as pe,join as O,relative as C,resolve as de}from"node:path";var j=`"""Checks that the training step gives the same update on N ranks as in one process.

Fill in the four functions. This file can import from the working directory, its src/ and its own folder.
"""


def build_model():
    # return MyModel(hidden_size=16, layers=2)
    raise NotImplementedError("fill in build_model: return a small instance of your real model")


def build_batch(size):
    # return torch.randn(size, 4), torch.randn(size, 1)
    raise NotImplementedError("fill in build_batch: return a tuple of tensors with \`size\` samples on dimension 0")


def train_step(model, inputs, targets, optimizer):
    # training.train_step(model, inputs, targets, optimizer)
    raise NotImplementedError("fill in train_step: call your production training step on this rank's shard")


def reference_loss(model, inputs, targets):
    # Write this one afresh: a reference that shares code with train_step shares its bugs.
    # return torch.nn.functional.mse_loss(model(inputs), targets)
    raise NotImplementedError("fill in reference_loss: return the plain model's loss over the whole batch")
`;import{existsSync as z,readFileSync as M}from"node:fs";import{join as l}from"node:path";var U="3.15",W="3.12",B=/\btorch\b["']?\s*(==|~=|<=?|=\s*["'])\s*2\.(\d|1[0-4])\b|name = "torch"\s+version = "2\.(\d|1[0-4])\.|requires-python.*(<|==|~=)/,G={"uv.lock":"pip install uv && uv sync --frozen","poetry.lock":"pip install poetry && POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"},H=["requirements.txt","requirements{-,_,/}{train,training}.txt","requirements{-,_,/}{base,common,main,runtime,requirements}.txt"];function k(e,t){return w(l(e,t))?M(l(e,t),"utf8"):""}function Y(e){let[t]=H.flatMap(r=>T(r,{cwd:e}).sort()),n=/^\[(project|build-system)\]/m.test(k(e,"pyproject.toml"));return t??(n||z(l(e,"setup.py"))?".":void 0)}function D(e){let[t="",n]=Object.entries(G).find(([o])=>w(l(e,o)))??[],r=n?void 0:Y(e),i=[t,r??"","pyproject.toml","setup.py"].map(o=>k(e,o)).some(o=>B.test(o))?W:U,c=/^\s*(3\.\d+)/.exec(k(e,".python-version"))?.[1]??i;return{requirements:r,installCommand:n,pythonVersion:c}}import{existsSync as x,readFileSync as J,statSync as V}from"node:fs";import{basename as $,dirname as q,join as m}from"node:path";var K=1<<20,X=/(^|\/)(tests?|docs?|third_party|vendor)\/|(^|\/)(test_[^/]*|[^/]*_test|setup|conftest|__init__)\.py$/,Q=/train|fine_?tun/i,Z=/eval|infer|predict|sampl|generat|bench|export|conver|prepare|util|example|legacy/i,ee=/^if __name__ *==|^(\w+ *= *)?(main|\S*\.(parse_args|init_process_group|fit|train))\(|^(for|while) /m,te=/init_process_group|init_device_mesh|DistributedDataParallel|Accelerator\(|Trainer\(|Fabric\(|LightningCLI/,ne=/\.backward\(|\.fit\(|[tT]rainer\b.*\.train\(/;function re(e,t){let r=[Q.test($(e)),te.test(t),ne.test(t)].filter(Boolean).length;if(r===0||!(ee.test(t)||$(e)==="train.py"&&r>1))return 0;let s=($(e)==="train.py"?3:0)-(Z.test(e)?4:0);return Math.max(.1,2*r+s-e.split("/").length/2)}function se(e,t){if(q(t)==="."||!x(m(e,q(t),"__init__.py")))return b([t]);let n=x(m(e,"src/__init__.py"))?t:t.replace(/^src\//,"");return b(["-m",n.replace(/(\/__main__)?\.py$/,"").replaceAll("/",".")])}function R(e){return I(e)(["**/*.py"]).filter(t=>!X.test(t)&&V(m(e,t)).size<=K).map(t=>({file:t,score:re(t,J(m(e,t),"utf8"))})).filter(({score:t})=>t>0).sort((t,n)=>n.score-t.score).map(({file:t})=>se(e,t))}var f=e=>/^[a-z][\w./-]*$/i.test(e)&&!/^(true|false|null)$/i.test(e)?e:JSON.stringify(e),a=e=>`\${{ ${e} }}`,ie=e=>`name: DDP regression

# No paths filter here: a required check that never starts blocks the merge. The action's own \`paths\` input ends
# the job early instead.
on:
  pull_request:
  merge_group:
  # Pull requests can read only the caches that the default branch has saved.
  push:
    branches: [${e.map(f).join(", ")}]
  workflow_dispatch:
    inputs:
      ranks:
        description: Number of ranks (blank for the GPU count, at least 2)
        type: string
      torch-version:
        description: Version of torch to check with (blank for the default)
        type: string

permissions: {}

concurrency:
  group: ${a("github.workflow")}-${a("github.ref")}
  cancel-in-progress: ${a("github.event_name == 'pull_request'")}

jobs:
`;function oe({dependencies:{pythonVersion:e,installCommand:t},workingDirectory:n}){let r=`      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version: "${e}"
`;if(!t)return r;let s=n&&`        working-directory: ${f(n)}
`;return`${r}      - run: ${t}
${s}`}function P(e,t,n,r){let s=Object.entries(r).map(([i,c])=>`          ${i}: ${c}`);return`  ${e}:
    name: DDP regression (${e.toUpperCase()})
${t}
    timeout-minutes: 20
    permissions:
      contents: read # to check out the code
      pull-requests: write # to list the changed files and to comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
${n}      - id: check
        uses: org/ddp-regression@v1 # zizmor: ignore[unpinned-uses]
        with:
${s.join(`
`)}
      - if: ${a("failure() && steps.check.outputs.results")}
        continue-on-error: true # On GitHub Enterprise Server, use v3 of this action.
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: ddp-regression-${e}
          path: ${a("steps.check.outputs.results")}
`}function L(e){let{subject:t,workingDirectory:n,dependencies:r,defaultBranches:s,gpuLabels:i}=e,c={...n&&{"working-directory":n},...t,...r.requirements&&{requirements:r.requirements}},[o,u]=[ie(s),oe(e)],p={...Object.fromEntries(Object.entries(c).map(([_,F])=>[_,f(F)])),paths:'"**/*.py" # narrow this to your training code, and add its configuration files',ranks:a("inputs.ranks"),"torch-version":a("inputs.torch-version")},d=P("cpu",`    # Runs for everyone, forks included. Make this the required check.
    runs-on: ubuntu-latest`,u,p);if(!i)return o+d;let h=`    # Forks never start the GPU runner. The CPU job still checks them.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [${i.map(f).join(", ")}]`;return`${o}${d}
${P("gpu",h,u,{...p,"require-gpu":"true"})}`}var g="tests/ddp_case.py",le=".github/workflows/ddp-regression.yml";function me(e){let t=["symbolic-ref","--short","refs/remotes/origin/HEAD"],{stdout:n}=N("git",t,{cwd:e,reject:!1});return n?[n.replace(/^origin\//,"")]:["main","master"]}function fe(e){let t=e.split(",").map(n=>n.trim());if(t.every(n=>/^\w[\w ./=+:@-]*$/.test(n)))return t;throw new y(`gpu-runner must be runner labels, such as self-hosted,gpu, not ${JSON.stringify(e)}.`)}function A(e,t,n){let r=C(n,e);try{return ae(pe(e),{recursive:!0}),ue(e,t,{flag:"wx"}),`Wrote ${r}`}catch(s){let{code:i,syscall:c,message:o}=s;if(i==="EEXIST"&&c==="open")return`Kept ${r}, which already exists`;throw new y(`Cannot write ${r}: ${o}`)}}function ge([e,...t],{requirements:n}){let r=n?` --requirements ${n}`:"",s=u=>`Run: ddp-regression check ${u}${r&&`
     If your packages are not installed, add${r} after check`}`,i='Commit, and make "DDP regression (CPU)" a required check.';if(e===void 0)return[`Fill in the four functions of ${g}.`,s(g),i];let c=t.length>0?`
     Other training scripts: ${E(t,5)}`:"";return[`The workflow checks ${e}. In its \`script\`, add arguments that keep the model and the data small.`+c,s(`-- ${e}`),i]}function Fe(e){let t=de(e.cwd),n=e.gpuRunner===void 0?void 0:fe(e.gpuRunner),r=v(t)??t,s=e.useCase?[]:R(t),i=D(t),c=L({subject:s[0]===void 0?{case:g}:{script:s[0]},workingDirectory:C(r,t).replaceAll("\\","/"),dependencies:i,defaultBranches:me(r),gpuLabels:n}),o=O(r,le),u=n&&ce(o)?". To get the GPU job, remove it and run this again":"",p=[...s.length===0?[A(O(t,g),j,t)]:[],A(o,c,t)+u],d=ge(s,i).map((h,_)=>`  ${_+1}. ${h}`);return S([...p,"","Next:",...d,""].join(`
`))}export{Fe as init};
