// Runs a workflow under act: offline, without Docker, with every server on loopback.
import { cpSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { packageRoot } from "../../src/paths.ts";
import { type Api, REPOSITORY, TOKEN } from "./github-api.ts";
import { folderWith } from "./github-runner.ts";

const TOOLS = resolve(process.env.DDP_TOOLS ?? join(packageRoot, ".tools"), "github/bin");

// Stands in for actions/upload-artifact: it lists the folder that it was given.
const UPLOAD = {
  "action.yml": "name: upload\ninputs: {name: {}, path: {}}\nruns: {using: node24, main: main.cjs}\n",
  "main.cjs":
    "console.log('Uploaded on', process.version, require('fs').readdirSync(process.env.INPUT_PATH).join(' '))",
};

// Replaces actions/setup-python, since the tests' Python is already on PATH.
const SETUP_PYTHON = {
  "action.yml":
    "name: python\ninputs: {python-version: {}, python-version-file: {}}\nruns: {using: node24, main: main.cjs}\n",
  "main.cjs": "",
};

/** What a runner gets of this repository: no sources and no node_modules. */
export function copyAction(folder: string): string {
  for (const name of ["action.yml", "package.json", "dist", "workers/pytorch"]) {
    cpSync(join(packageRoot, name), join(folder, name), { recursive: true });
  }
  return folder;
}

interface Entry {
  msg: string;
  jobID?: string;
  jobResult?: string;
  command?: string;
  content?: string;
  name?: string;
  arg?: string;
}

export interface ActRun {
  api: Api;
  repository: string;
  event: [name: string, payload: object];
  /** Kept between runs that share the Actions cache. */
  home?: string;
  args?: string[];
}

export async function act({ api, repository, event: [name, payload], home = folderWith(), args = [] }: ActRun) {
  const eventFile = join(folderWith({ "event.json": JSON.stringify(payload) }), "event.json");
  const options = [
    ["--eventpath", eventFile],
    ["--platform", "ubuntu-latest=-self-hosted"],
    ["--platform", "gpu=-self-hosted"],
    ["--local-repository", `org/ddp-regression@v1=${copyAction(folderWith())}`],
    ["--local-repository", `actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9=${folderWith(UPLOAD)}`],
    ["--local-repository", `actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0=${folderWith(SETUP_PYTHON)}`],
    ["--cache-server-addr", "127.0.0.1"],
    ["--artifact-server-addr", "127.0.0.1"],
    ["--container-daemon-socket", "-"],
    ["--secret", `GITHUB_TOKEN=${TOKEN}`],
    ["--env", `GITHUB_API_URL=${api.url}`],
    ["--env", `GITHUB_GRAPHQL_URL=${api.url}`],
    ["--env", `GITHUB_REPOSITORY=${REPOSITORY}`],
  ].flat();
  const inherited = Object.entries(process.env).filter(([key]) => !/^(GITHUB|ACTIONS|RUNNER|INPUT|XDG)_/.test(key));
  const { all, exitCode } = await execa(
    join(TOOLS, "act"),
    [name, "--json", "--action-offline-mode", ...options, ...args],
    {
      cwd: repository,
      all: true,
      reject: false,
      extendEnv: false,
      env: {
        ...Object.fromEntries(inherited),
        ACT_DISABLE_VERSION_CHECK: "1",
        CUDA_VISIBLE_DEVICES: "",
        XDG_CACHE_HOME: home,
        XDG_CONFIG_HOME: home,
        // act runs the first node on the path, whatever action.yml asks for.
        PATH: [dirname(process.env.DDP_TEST_PYTHON ?? ""), TOOLS, process.env.PATH].join(delimiter),
      },
    },
  );
  const entries = all.split("\n").map((line): Entry => (line.startsWith("{") ? JSON.parse(line) : { msg: line }));
  const commands = (wanted: string) => entries.filter(({ command }) => command === wanted);
  return {
    exitCode,
    log: entries.map(({ msg }) => msg.trimEnd()).join("\n"),
    jobs: Object.fromEntries(entries.flatMap(({ jobID, jobResult }) => (jobResult ? [[jobID, jobResult]] : []))),
    summaries: commands("summary").map(({ content }) => content),
    errors: commands("error").map(({ msg }) => msg),
  };
}
