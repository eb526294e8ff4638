// Readers for option values as people type them. Every flag and input arrives as text.
import * as z from "zod/mini";

export const text = z.string();

export function integer(least: number, most: number) {
  const error = `must be a whole number from ${least} to ${most}`;
  return z.pipe(
    z.pipe(z.string().check(z.regex(/^\+?\d+(\.0*)?$/, { error })), z.transform(Number)),
    z.number().check(z.gte(least, { error }), z.lte(most, { error })),
  );
}

function decimal(accepts: (value: number) => boolean, error: string) {
  return z.pipe(
    z.pipe(z.string(), z.transform(Number)),
    z.number({ error }).check(z.refine<number>(accepts, { error })),
  );
}

export const positive = decimal((value) => value > 0, "must be a number above 0, such as 0.5");
export const tolerance = decimal((value) => value >= 0, "must be a number of at least 0, such as 1e-5");

const SECONDS_PER_UNIT: Record<string, number> = { "": 1, s: 1, m: 60, min: 60, h: 3600 };
const durationError = "must be a time of up to 24 hours, such as 180, 90s or 5m";

export const seconds = z.pipe(
  z.pipe(
    z.string(),
    z.transform((value) => {
      const [, amount, unit = ""] = /^([\d.]+)\s*([a-z]*)$/.exec(value.toLowerCase()) ?? [];
      return Number(amount) * (SECONDS_PER_UNIT[unit] ?? Number.NaN);
    }),
  ),
  z.number({ error: durationError }).check(z.gt(0, { error: durationError }), z.lte(86_400, { error: durationError })),
);

export const flag = z.stringbool({ error: "must be true or false" });

export function choice<const Values extends readonly [string, ...string[]]>(...values: Values) {
  return z.pipe(z.string().check(z.toLowerCase()), z.enum(values, { error: `must be one of ${values.join(", ")}` }));
}

/** Paths or globs, by line or comma. A comma inside braces belongs to its glob. */
export const patterns = z.pipe(
  z.string(),
  z.transform((value) =>
    value
      .split(/[\r\n]+|,(?![^{\r\n]*})/)
      .map((entry) =>
        entry
          .trim()
          .replace(/^- +/, "")
          .replace(/^(["'])(.*)\1$/, "$2"),
      )
      .filter((entry) => entry !== "" && !entry.startsWith("#")),
  ),
);

/** A pasted URL stands for its host and port. */
export const hosts = z.pipe(
  z.string(),
  z.transform((value) =>
    (value.toLowerCase().match(/[^\s,;"']+/g) ?? []).map((entry) => entry.replace(/^\w+:\/\/|\/.*/g, "")),
  ),
);

export function choices<const Values extends readonly string[]>(values: Values) {
  return z.pipe(
    z.pipe(
      z.string(),
      z.transform(
        (value): unknown =>
          value
            .toLowerCase()
            .replaceAll("-", "_")
            .match(/[a-z\d]\w*/g) ?? [],
      ),
    ),
    z.array(z.enum(values, { error: `takes only ${values.join(", ")}` })),
  );
}
