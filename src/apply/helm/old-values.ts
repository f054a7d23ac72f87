/** Helm is given only the Delivery's values, so taking a release over would reset every other that it was given. */
import { parse } from "yaml";
import { isRecord } from "../../runtime/parse.ts";
import type { History, Version } from "./history.ts";
import { nameOf, releaseKeyOf } from "./objects.ts";
import type { ReleaseRequest } from "./ports.ts";

const NAMED = 8;
const MAX_KEY_CHARS = 80;

/**
 * Why this version may not be taken over. It names keys, and never a value. Once the owner has run Helm on the
 * release, what a person sets is drift.
 */
export async function resetProblem(
  { chart, book }: ReleaseRequest,
  history: History,
  adopted: Version | undefined,
): Promise<string | undefined> {
  if (!adopted || book.release.names.map(releaseKeyOf).includes(releaseKeyOf(nameOf(chart)))) return undefined;
  const { config } = await history.contentOf(adopted.number);
  const documents = chart.values.map((text) => parse(text, { uniqueKeys: false }));
  const keys = keysLeftOut(config ?? {}, documents);
  if (keys.length === 0) return undefined;
  const named = keys.slice(0, NAMED).map((key) => key.slice(0, MAX_KEY_CHARS));
  const more = keys.length > NAMED ? ` and ${keys.length - NAMED} more` : "";
  return (
    `taking it over would reset ${named.join(", ")}${more}; give the Delivery a value for each. ` +
    `\`helm get values ${chart.releaseName} -n ${chart.namespace} -o yaml\` in that cluster prints them`
  );
}

/** As `--set` writes them. A list is one value, and whatever is not a map stands for all below it. */
function keysLeftOut(old: Record<string, unknown>, documents: readonly unknown[]): string[] {
  return Object.entries(old).flatMap(([name, value]) => {
    const given = documents.flatMap((one) => (isRecord(one) && Object.hasOwn(one, name) ? [one[name]] : []));
    const key = name.replaceAll(".", "\\.");
    if (!isRecord(value)) return given.length > 0 ? [] : [key];
    return given.every(isRecord) ? keysLeftOut(value, given).map((inner) => `${key}.${inner}`) : [];
  });
}
