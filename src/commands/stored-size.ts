import { isApplied, type ObjectResult } from "../api/result.ts";

/** The bytes that a value takes in etcd. Go's JSON spends six on each of these characters, where ours spends fewer. */
export function storedBytes(json: string): number {
  const count = (characters: RegExp): number => json.match(characters)?.length ?? 0;
  return Buffer.byteLength(json) + 5 * count(/[<>&]/g) + 3 * count(/[\u2028\u2029]/g);
}

/** The same result, with its body cut, and marked so, if it would take more than this when stored. */
export function clipBody<T extends { body?: string | undefined; truncated?: boolean | undefined }>(
  result: T,
  maxBytes: number,
): T {
  if (result.body === undefined) return result;
  let body = result.body.slice(0, maxBytes);
  for (let bytes = storedBytes(JSON.stringify(body)); bytes > maxBytes; bytes = storedBytes(JSON.stringify(body))) {
    if (body === "") break;
    body = body.slice(0, Math.floor((body.length * maxBytes) / bytes));
  }
  if (body.length === result.body.length) return result;
  return { ...result, body: body.replace(/[\ud800-\udbff]$/, ""), truncated: true };
}

/** The same for its objects. Failures are the last to go, and those that stay keep their order. */
export function clipObjects<const T extends { objects?: ObjectResult[] | undefined; truncated?: boolean | undefined }>(
  result: T,
  maxBytes: number,
): T {
  const { objects = [] } = result;
  const rank = (object: ObjectResult): number =>
    isApplied(object) ? (object.message ? 2 : 3) : object.outcome === "Skipped" ? 1 : 0;
  const kept = new Set<ObjectResult>();
  let bytes = 1;
  for (const object of objects.toSorted((a, b) => rank(a) - rank(b))) {
    bytes += storedBytes(JSON.stringify(object)) + 1;
    if (bytes > maxBytes) return { ...result, objects: objects.filter((other) => kept.has(other)), truncated: true };
    kept.add(object);
  }
  return result;
}
