import { type Figures, figuresSchema } from "../api/resources.ts";
import { parseValue } from "../runtime/parse.ts";
import { LIMITS } from "../tunnel/protocol.ts";

/** Half of what a report may hold, since one may remove every value and add as many. */
export const MAX_VALUES = LIMITS.valuesPerReport / 2;

/** Figures as they travel: flat, under keys such as `available/cpu`, so that a report can hold only what changed. */
export type Values = ReadonlyMap<string, string>;

export type Changes = [key: string, value: string | null][];

export function flatten({ clusterID, resources, cost }: Figures): Values {
  const values = new Map(clusterID === undefined ? [] : [["clusterID", clusterID]]);
  for (const [section, list] of Object.entries({ ...resources, cost })) {
    for (const [name, value] of Object.entries(list ?? {})) values.set(`${section}/${name}`, String(value));
  }
  return values;
}

/** Throws if no cluster could have them. Keys of a later release are dropped. */
export function unflatten(values: Values): Figures {
  if (values.size === 0) return {};
  if (values.size > MAX_VALUES) throw new Error(`the report has more than ${MAX_VALUES} values`);
  const sections = new Map<string, [string, string][]>();
  for (const [key, value] of values) {
    const [, section, name] = /^(\w+)\/(.+)$/.exec(key) ?? [];
    if (section && name) sections.set(section, [...(sections.get(section) ?? []), [name, value]]);
  }
  const { cost, ...resources } = Object.fromEntries(
    [...sections].map(([name, list]) => [name, Object.fromEntries(list)]),
  );
  const clusterID = values.get("clusterID");
  if (clusterID && !/^[\w-]+$/.test(clusterID)) throw new Error("the report's clusterID is not a UID");
  const given = { resources, ...(clusterID && { clusterID }), ...(cost && { cost }) };
  const figures = parseValue(figuresSchema, given, "the report");
  // It would take other clusters' resources out of the fleet's sums.
  for (const [key, value] of flatten({ resources: figures.resources })) {
    if (value.startsWith("-")) throw new Error(`the report's ${key} is negative`);
  }
  return figures;
}

export function changesBetween(before: Values, after: Values): Changes {
  return [...new Set([...before.keys(), ...after.keys()])].flatMap(
    (key): Changes => (before.get(key) === after.get(key) ? [] : [[key, after.get(key) ?? null]]),
  );
}

export function withChanges(before: Values, changes: Changes): Values {
  const values = new Map(before);
  for (const [key, value] of changes) {
    if (value === null) values.delete(key);
    else values.set(key, value);
  }
  return values;
}
