/**
 * A pod's ConfigMaps and Secrets travel inside its DelegatePod, so that a source needs no right on those kinds in the
 * target. They are sealed to the target's daemon, because a DelegatePod is neither encrypted at rest nor kept from
 * other readers.
 */
import type { KeyObject } from "node:crypto";
import * as sealing from "../identity/sealing.ts";
import { parseJson } from "../runtime/parse.ts";
import { type Files, filesSchema } from "./files.ts";

/** Leaves room in etcd's 1.5 MiB for the pod's spec and status. */
const MAX_SEALED_LENGTH = 1200 * 1024;

export class FilesTooLarge extends Error {}

export function seal(files: Files, recipient: string, context: string): string {
  const json = Buffer.from(JSON.stringify(files));
  const sealed = sealing.seal(json, recipient, context);
  if (json.length <= sealing.MAX_PLAIN_BYTES && sealed.length <= MAX_SEALED_LENGTH) return sealed;
  throw new FilesTooLarge("its ConfigMaps and Secrets are over the limit of 900 KiB compressed, or 16 MiB as they are");
}

export function unseal(sealed: string, privateKey: KeyObject, context: string): Files {
  return parseJson(filesSchema, sealing.unseal(sealed, privateKey, context).toString(), "their content");
}

/** It names the DelegatePod and its user, so that no other can reuse what was sealed. */
export function sealingContext(namespace: string | undefined, name: string, user: string): string {
  return `${namespace}/${name}/${user}`;
}
