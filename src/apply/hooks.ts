import { annotationsOf, type Fields } from "./manifest.ts";

const UNWANTED = /^((pre|post)-(delete|rollback)|test(-success|-failure)?)$/;
const WANTED = /^(pre|post)-(install|upgrade)$/;

/** `helm template` prints every hook, also those that Helm would run only on a delete, a rollback or a test. */
export function isUnwantedHook(manifest: Fields): boolean {
  const hook = annotationsOf(manifest)["helm.sh/hook"];
  const events = typeof hook === "string" ? hook.split(",").map((event) => event.trim().toLowerCase()) : [];
  return events.some((event) => UNWANTED.test(event)) && !events.some((event) => WANTED.test(event));
}
