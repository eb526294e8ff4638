// The runner's tokens and its command files. RUNNER_TRACKING_ID stays: the runner kills orphans by it.
const WITHHELD =
  /^ACTIONS_(RUNTIME|CACHE|RESULTS|ID_TOKEN)_|^(GITHUB|GH|INPUT)_TOKEN$|^GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)$/;

/** The whole environment of any process that we start. This is hygiene, not a sandbox. */
export function childEnvironment(extra: Record<string, string> = {}): Record<string, string> {
  const kept = Object.entries(process.env).filter(([name, value]) => value !== undefined && !WITHHELD.test(name));
  return { ...(Object.fromEntries(kept) as Record<string, string>), ...extra };
}
