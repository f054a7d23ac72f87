import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../../runtime/parse.ts";
import { keyOf } from "../converge/keys.ts";
import type { Difference } from "../converge/ports.ts";
import { refOf } from "../manifest.ts";
import type { Content } from "./history.ts";
import type { Hooked } from "./ports.ts";

/** For one object. Beyond this, what holds the fields is left alone as a whole. */
const MAX_PATHS = 64;

export function hasLateHooks({ hooks }: Content): boolean {
  return (hooks ?? []).some(({ events }) => events?.some((event) => /^post-(install|upgrade)$/.test(event)));
}

/** From how a release's objects differ from its manifest the moment that its hooks have run. */
export function hookedIn(differences: readonly Difference[]): Hooked {
  const hooked: Hooked = { changed: [], deleted: [] };
  for (const { before, after } of differences) {
    if (!after) continue;
    const { apiVersion: _, ...object } = refOf(after);
    if (!before) hooked.deleted.push(keyOf(refOf(after)));
    else hooked.changed.push({ ...object, paths: few(pointersWhere(before, after, "")) });
  }
  return hooked;
}

function pointersWhere(live: unknown, wanted: unknown, pointer: string): string[] {
  if (isDeepStrictEqual(live, wanted)) return [];
  if (Array.isArray(live) && Array.isArray(wanted) && live.length === wanted.length) {
    return wanted.flatMap((item, index) => pointersWhere(live[index], item, `${pointer}/${index}`));
  }
  if (!isRecord(live) || !isRecord(wanted)) return [pointer];
  return Object.entries(wanted).flatMap(([name, field]) =>
    pointersWhere(live[name], field, `${pointer}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`),
  );
}

function few(pointers: string[]): string[] {
  if (pointers.length <= MAX_PATHS) return pointers;
  const parents = [...new Set(pointers.map((pointer) => pointer.replace(/(?<=.)\/[^/]*$/, "")))];
  return isDeepStrictEqual(parents, pointers) ? pointers : few(parents);
}
