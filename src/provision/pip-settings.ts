// pip has no way to unset a setting of pip.conf: it ignores an empty variable, and reads an empty flag as ".".
import { devNull } from "node:os";
import { execa } from "execa";
import { childEnvironment } from "../launch/environment.ts";

const DESTINATIONS = ["target", "prefix", "root"];

/** If pip's files send packages elsewhere: variables that disable those files, and carry their other settings. */
export async function readConfinedPipSettings(python: string, cwd: string): Promise<Record<string, string>> {
  const options = { cwd, env: childEnvironment(), extendEnv: false, reject: false };
  const { stdout = "" } = await execa(python, ["-I", "-m", "pip", "config", "list"], options);
  // Each line is section.name='value', sorted, so `install` follows and overrides `global`.
  const settings = [...stdout.matchAll(/^(?:global|install)\.([\w-]+)=["'](.*)["']$/gm)];
  if (!settings.some(([, name = ""]) => DESTINATIONS.includes(name))) return {};
  const variables = settings
    .filter(([, name = ""]) => !DESTINATIONS.includes(name) && name !== "user")
    .map(([, name = "", value = ""]) => [
      `PIP_${name.toUpperCase().replaceAll("-", "_")}`,
      value.replaceAll("\\n", " "),
    ])
    .filter(([name = ""]) => !process.env[name]);
  return { ...Object.fromEntries(variables), PIP_CONFIG_FILE: devNull };
}
