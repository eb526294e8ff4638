import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { maskSecrets, registerCommandSecrets } from "../src/report/secrets.ts";
import { check, PYTHON, project } from "./support/cli.ts";
import { startApi } from "./support/github-api.ts";
import { runAction } from "./support/github-runner.ts";
import { createScript } from "./support/training-script.ts";

test("training flags are not masked", () => {
  const command =
    "train.py --tokenizer gpt2 --max-tokens 512 --use-auth-token --lr=0.1 --sort-key length eos_token=endoftext " +
    "--model meta-llama/Llama-3.2-1B-Instruct --run resnet50_bs256_lr1e3_v2 --arch ResNet50Backbone --out $OUT";
  registerCommandSecrets(command);
  expect(maskSecrets(command)).toBe(command);
});

test("a value beside a secret's name is masked in any text", async () => {
  await fc.assert(
    fc.property(fc.stringMatching(/^Z[\w+=-]{8,20}$/), (secret) => {
      const typed = `WANDB_API_KEY=${secret} a.py --fast --hf-token ${secret} --password='a ${secret}' s3://me:${secret}@b`;
      expect(maskSecrets(typed)).toBe("WANDB_API_KEY=*** a.py --fast --hf-token *** --password=*** s3://***@b");
      expect(maskSecrets(`{'api_key': '${secret}'} GET /a?X-Amz-Signature=${secret}&b=1`)).not.toContain(secret);
    }),
    { seed: 1 },
  );
});

test("a random literal of a command is masked under any name, encoded or cut short", () => {
  for (let index = 0; index < 200; index++) {
    const bytes = hash("sha256", `${index}`, "buffer");
    const secret = bytes.toString(index % 2 ? "hex" : "base64");
    registerCommandSecrets(`train.py --service ${secret}`);
    expect(maskSecrets(`${secret} ${encodeURIComponent(secret)} ${btoa(secret)}`)).toMatch(/^\*{3} \*{3} \*{3}=*$/);
    if (index % 2) expect(maskSecrets(`bad ${secret.slice(0, 40)}`)).toBe("bad ***");
  }
});

const SECRETS = {
  variable: "correct horse battery",
  unnamed: "Vt6Qm1Xz8Rk3Lp9Wc4Ny",
  literal: "opensesame",
  launchScript: "swordfish-swordfish",
};
const FILES = {
  "train.py": createScript({ prologue: "print(sys.argv, dict(os.environ))\nraise ValueError(sys.argv)" }),
  "launch.sh": `export DB_PASSWORD=${SECRETS.launchScript}\ntorchrun train.py "$@" "$DB_PASSWORD"`,
};
const COMMAND = `bash launch.sh --login "$PHRASE" --wandb-key ${SECRETS.literal}`;
const ENV = { PHRASE: SECRETS.variable, SERVICE: SECRETS.unnamed };

function expectNoSecret(results: string, ...texts: string[]): void {
  const files = readdirSync(results, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const published = [...files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8")), ...texts].join();
  expect(published).toContain("'SERVICE': '***'");
  for (const secret of Object.values(SECRETS)) expect(published).not.toContain(secret);
}

test("the command's reports, logs and output hold no secret", async () => {
  const cwd = project(FILES);
  const { exitCode, all } = await check(cwd, ["--results", "results", "--script", COMMAND], ENV);
  expect(exitCode, all).toBe(1);
  expectNoSecret(join(cwd, "results"), all);
});

test("nor do the action's, or its comment", async () => {
  const api = await startApi();
  const inputs = { script: COMMAND, python: PYTHON };
  const { outputs, log, summary } = await runAction({ api, workspace: project(FILES), inputs, env: ENV });
  expect(outputs.status, log).toBe("fail");
  expectNoSecret(outputs.results, log, summary, api.comments[0].body);
});

test("nor does a usage error", async () => {
  const { exitCode, all } = await check(project(), ["--script", `torchrun --hub-token ${SECRETS.literal}`]);
  expect([exitCode, all]).toEqual([2, expect.stringContaining("--hub-token ***")]);
});
