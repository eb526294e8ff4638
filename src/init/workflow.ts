import type { Dependencies } from "./dependencies.ts";

export interface WorkflowSettings {
  subject: { case: string } | { script: string };
  /** From the repository's root; empty for the root itself. */
  workingDirectory: string;
  dependencies: Dependencies;
  defaultBranches: string[];
  gpuLabels?: string[];
}

/** JSON is valid YAML, so quoting keeps any text a single string. */
const scalar = (text: string): string =>
  /^[a-z][\w./-]*$/i.test(text) && !/^(true|false|null)$/i.test(text) ? text : JSON.stringify(text);

const expression = (source: string): string => `\${{ ${source} }}`;

const renderHead = (defaultBranches: string[]): string => `name: DDP regression

# No paths filter here: a required check that never starts blocks the merge. The action's own \`paths\` input ends
# the job early instead.
on:
  pull_request:
  merge_group:
  # Pull requests can read only the caches that the default branch has saved.
  push:
    branches: [${defaultBranches.map(scalar).join(", ")}]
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
  group: ${expression("github.workflow")}-${expression("github.ref")}
  cancel-in-progress: ${expression("github.event_name == 'pull_request'")}

jobs:
`;

function renderSetup({ dependencies: { pythonVersion, installCommand }, workingDirectory }: WorkflowSettings): string {
  const python = `      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version: "${pythonVersion}"
`;
  if (!installCommand) return python;
  const directory = workingDirectory && `        working-directory: ${scalar(workingDirectory)}\n`;
  return `${python}      - run: ${installCommand}\n${directory}`;
}

function job(id: string, runner: string, setup: string, inputs: Record<string, string>): string {
  const lines = Object.entries(inputs).map(([name, value]) => `          ${name}: ${value}`);
  return `  ${id}:
    name: DDP regression (${id.toUpperCase()})
${runner}
    timeout-minutes: 20
    permissions:
      contents: read # to check out the code
      pull-requests: write # to list the changed files and to comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
${setup}      - id: check
        uses: org/ddp-regression@v1 # zizmor: ignore[unpinned-uses]
        with:
${lines.join("\n")}
      - if: ${expression("failure() && steps.check.outputs.results")}
        continue-on-error: true # On GitHub Enterprise Server, use v3 of this action.
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: ddp-regression-${id}
          path: ${expression("steps.check.outputs.results")}
`;
}

export function renderWorkflow(settings: WorkflowSettings): string {
  const { subject, workingDirectory, dependencies, defaultBranches, gpuLabels } = settings;
  const inputs = {
    ...(workingDirectory && { "working-directory": workingDirectory }),
    ...subject,
    ...(dependencies.requirements && { requirements: dependencies.requirements }),
  };
  const [head, setup] = [renderHead(defaultBranches), renderSetup(settings)];
  const shared = {
    ...Object.fromEntries(Object.entries(inputs).map(([name, value]) => [name, scalar(value)])),
    paths: '"**/*.py" # narrow this to your training code, and add its configuration files',
    ranks: expression("inputs.ranks"),
    "torch-version": expression("inputs.torch-version"),
  };
  const cpu = job(
    "cpu",
    "    # Runs for everyone, forks included. Make this the required check.\n    runs-on: ubuntu-latest",
    setup,
    shared,
  );
  if (!gpuLabels) return head + cpu;
  const runner = `    # Forks never start the GPU runner. The CPU job still checks them.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [${gpuLabels.map(scalar).join(", ")}]`;
  return `${head}${cpu}\n${job("gpu", runner, setup, { ...shared, "require-gpu": "true" })}`;
}
