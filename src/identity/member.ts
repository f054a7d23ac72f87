import { DNS_LABEL, MAX_DEPTH, ROOT } from "../api/cluster.ts";

/** From the root down to a cluster itself. */
export type HomePath = readonly string[];

/** What a certificate of this fleet says. */
export interface Member {
  name: string;
  path: HomePath;
  /** The fingerprint of its key. */
  key: string;
  /** When this key joined, on the root's clock. Renewal keeps it. */
  joinedAtMs: number;
  issuedAtMs: number;
  expiresAtMs: number;
}

export type Subject = Pick<Member, "name" | "path" | "joinedAtMs">;

const HOME_URI = "urn:clustercontroller:home:";
const JOINED_URI = "urn:clustercontroller:joined:";

/** The subject alternative names that state a subject. */
export function subjectUris({ name, path, joinedAtMs }: Subject): string[] {
  return [`spiffe://${name}`, HOME_URI + path.join("/"), JOINED_URI + joinedAtMs];
}

export function subjectOf(uris: readonly string[]): Subject | undefined {
  const after = (prefix: string): string | undefined =>
    uris.find((uri) => uri.startsWith(prefix))?.slice(prefix.length);
  const name = after("spiffe://");
  const path = after(HOME_URI)?.split("/");
  const joinedAtMs = Number(after(JOINED_URI));
  if (!name || !path || path.at(-1) !== name || !isHomePath(path) || !Number.isSafeInteger(joinedAtMs)) return;
  return { name, path, joinedAtMs };
}

export function isHomePath(path: HomePath): boolean {
  return (
    path[0] === ROOT &&
    path.length <= MAX_DEPTH &&
    new Set(path).size === path.length &&
    path.every((name) => DNS_LABEL.test(name))
  );
}

/** True if `path` is `ancestor` itself or lies below it. */
export function isWithin(path: HomePath, ancestor: HomePath): boolean {
  return ancestor.every((name, depth) => path[depth] === name);
}

export function samePath(a: HomePath, b: HomePath): boolean {
  return a.length === b.length && isWithin(a, b);
}
