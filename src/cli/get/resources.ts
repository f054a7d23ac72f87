import { UsageError } from "../../runtime/errors.ts";

/** One version of a resource that a cluster can list. */
export interface ApiResource {
  group: string;
  version: string;
  plural: string;
  singular: string;
  kind: string;
  namespaced: boolean;
  shortNames: string[];
  categories: string[];
}

/** What a cluster serves, in its own order of preference. */
export type Catalog = readonly ApiResource[];

/** A type as the user wrote it, and perhaps one object's name. */
export interface Wanted {
  type: string;
  name?: string;
}

/** Reads `TYPE[,TYPE...] [NAME...]` or `TYPE/NAME...`. */
export function parseWanted(words: readonly string[]): Wanted[] {
  const [first = "", ...names] = words;
  if (words.some((word) => word.includes("/"))) {
    return [...new Set(words)].map((word) => {
      const [type = "", name, ...rest] = word.split("/");
      if (name === undefined || rest.length > 0) {
        throw new UsageError(`${JSON.stringify(word)} is not TYPE/NAME; write every object so, or use TYPE NAME...`);
      }
      return { type: checkedType(type), name: checkedName(name) };
    });
  }
  const types = [...new Set(first.split(",").map(checkedType))];
  if (names.length === 0) return types.map((type) => ({ type }));
  return types.flatMap((type) => [...new Set(names)].map((name) => ({ type, name: checkedName(name) })));
}

function checkedType(text: string): string {
  if (/^[a-z0-9][-a-z0-9.]*$/i.test(text)) return text.toLowerCase();
  throw new UsageError(`${JSON.stringify(text)} is not a resource type; try pods, deploy or jobs.batch`);
}

function checkedName(text: string): string {
  if (["", ".", ".."].includes(text)) throw new UsageError(`${JSON.stringify(text)} cannot name an object`);
  return text;
}

/** What a type stands for, by kubectl's rules: the members of a category, or one resource, or nothing. */
export function resolveType(catalog: Catalog, type: string): ApiResource[] {
  const members = catalog.filter(({ categories }) => categories.includes(type));
  if (members.length > 0) {
    return members.filter((member) => members.find((other) => fullName(other) === fullName(member)) === member);
  }
  const [word = "", ...qualifier] = type.split(".");
  const group = qualifier.join(".");
  const named = catalog.filter(({ plural, singular, kind }) => [plural, singular, kind.toLowerCase()].includes(word));
  const candidates = [...named, ...catalog.filter(({ shortNames }) => shortNames.includes(word))];
  const found =
    qualifier.length === 0
      ? candidates[0]
      : (candidates.find((candidate) => `${candidate.version}.${candidate.group}` === group) ??
        candidates.find((candidate) => candidate.group === group) ??
        // As in `storageclass.storage`.
        candidates.find((candidate) => candidate.group.startsWith(group)));
  return found ? [found] : [];
}

/** `deployments.apps`, which is the same in every version. */
export function fullName({ plural, group }: ApiResource): string {
  return group ? `${plural}.${group}` : plural;
}

/** `deployment.apps`, as kubectl puts it before a name. */
export function kindName({ kind, group }: ApiResource): string {
  return group ? `${kind.toLowerCase()}.${group}` : kind.toLowerCase();
}

export function apiVersionOf({ group, version }: ApiResource): string {
  return group ? `${group}/${version}` : version;
}
