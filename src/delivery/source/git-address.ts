/** What may be handed to git. A message quotes no URL, since a bad one may hold a password. */
import { posix } from "node:path";
import { isLoopback } from "../chart/address.ts";
import { InvalidSource } from "../revision/errors.ts";

export interface GitAddress {
  transport: "https" | "http" | "ssh";
  url: string;
}

const FORMS = "https://host/repository, ssh://user@host/repository or user@host:repository";
const HOST = String.raw`(?:\w[\w.-]*|\[[\da-f:.]+\])`;
const USER = String.raw`\w[\w.+-]*@`;
const PATH = String.raw`[\w~.%+@=,/][\w~.%+@=,/:-]*`;
const WEB = new RegExp(String.raw`^https?://${HOST}(?::\d{1,5})?(?:/${PATH}|/)?$`, "i");
const SSH = new RegExp(String.raw`^(?:ssh://(?:${USER})?${HOST}(?::\d{1,5})?/|${USER}${HOST}:)${PATH}$`, "i");

export function addressOf(url: string): GitAddress {
  if (SSH.test(url)) return { transport: "ssh", url: url.replace(/^ssh:/i, "ssh:") };
  if (/^(https?:\/\/[^/]*|ssh:\/\/[^/]*:[^/]*)@/i.test(url)) {
    throw new InvalidSource("the git URL must hold no credentials; put them in a Secret");
  }
  const parsed = WEB.test(url) ? URL.parse(url) : null;
  if (!parsed) throw new InvalidSource(`the git URL must be ${FORMS}`);
  if (parsed.protocol === "https:") return { transport: "https", url: parsed.href };
  if (!isLoopback(parsed)) throw new InvalidSource("the git URL may be plain http only for loopback; use https or ssh");
  return { transport: "http", url: parsed.href };
}

/** Its scheme or user, its host and its port. */
export function serverOf(url: string): string {
  const parsed = URL.parse(url);
  return parsed ? `${parsed.protocol}//${parsed.host}` : url.slice(0, url.indexOf(":", url.indexOf("]") + 1));
}

export function isObjectId(ref: string): boolean {
  return /^([\da-f]{40}|[\da-f]{64})$/i.test(ref);
}

/** By the rules of git-check-ref-format. */
export function checkRef(ref: string): void {
  if (/^$|^[-+/.]|[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[/.]$/u.test(ref)) {
    throw new InvalidSource(`the git ref ${shown(ref)} is not the name of a branch or a tag, nor a commit`);
  }
}

/** From the top of the repository, which is ".". */
export function innerPath(path = "."): string {
  if (/^[-/]|[\p{Cc}\\]/u.test(path) || path.split("/").includes("..")) {
    throw new InvalidSource(`the path ${shown(path)} must be inside the repository, with no .. and no leading / or -`);
  }
  return posix.normalize(path).replace(/\/$/, "");
}

export function shown(text: string): string {
  return JSON.stringify(printable(text).slice(0, 300));
}

export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, "?");
}
