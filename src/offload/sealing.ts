/**
 * A pod's ConfigMaps and Secrets travel inside its DelegatePod, so that a source needs no right on those kinds in the
 * target. They are sealed to the target's daemon, because a DelegatePod is neither encrypted at rest nor kept from
 * other readers. The form is `1.` and then, in base64: a one-time X25519 key, a GCM tag, and gzipped JSON under AES-256.
 */
import {
  createCipheriv,
  createDecipheriv,
  createPublicKey,
  diffieHellman,
  generateKeyPairSync,
  hkdfSync,
  type KeyObject,
} from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { keyPem } from "../identity/signature.ts";
import { parseJson } from "../runtime/parse.ts";
import type { Format } from "../state/document.ts";
import { type Files, filesSchema } from "./files.ts";

const PREFIX = "1.";
const KEY_BYTES = 32;
const TAG_BYTES = 16;
/** Each key seals one message. */
const NONCE = Buffer.alloc(12);
/** Leaves room in etcd's 1.5 MiB for the pod's spec and status. */
export const MAX_SEALED_LENGTH = 1200 * 1024;
export const MAX_FILE_BYTES = 16 * 1024 * 1024;

export const SEALING_KEY_DOCUMENT = "sealing";

export const sealingKeyFormat: Format<{ privateKey: string }> = {
  version: 1,
  schema: z.object({ privateKey: z.string() }),
  cure: "delete it, and the daemon will make another",
};

export class FilesTooLarge extends Error {}

export function newSealingKey(): { privateKey: string } {
  return { privateKey: keyPem(generateKeyPairSync("x25519").privateKey) };
}

export function publicKeyOf(privateKey: KeyObject): string {
  return createPublicKey(privateKey).export({ format: "jwk" }).x ?? "";
}

/** `context` names the DelegatePod and its user, so that no other can reuse what was sealed. */
export function seal(files: Files, recipient: string, context: string): string {
  const json = Buffer.from(JSON.stringify(files));
  const { privateKey } = generateKeyPairSync("x25519");
  const cipher = createCipheriv("aes-256-gcm", sharedKey(privateKey, recipient, context), NONCE);
  const body = Buffer.concat([cipher.update(gzipSync(json)), cipher.final()]);
  const sender = Buffer.from(publicKeyOf(privateKey), "base64url");
  const sealed = PREFIX + Buffer.concat([sender, cipher.getAuthTag(), body]).toString("base64");
  if (json.length <= MAX_FILE_BYTES && sealed.length <= MAX_SEALED_LENGTH) return sealed;
  throw new FilesTooLarge("its ConfigMaps and Secrets are over the limit of 900 KiB compressed, or 16 MiB as they are");
}

export function unseal(sealed: string, privateKey: KeyObject, context: string): Files {
  if (!sealed.startsWith(PREFIX)) throw new Error("a later release sealed them");
  const bytes = Buffer.from(sealed.slice(PREFIX.length), "base64");
  const key = sharedKey(privateKey, bytes.subarray(0, KEY_BYTES).toString("base64url"), context);
  const decipher = createDecipheriv("aes-256-gcm", key, NONCE, { authTagLength: TAG_BYTES });
  decipher.setAuthTag(bytes.subarray(KEY_BYTES, KEY_BYTES + TAG_BYTES));
  const packed = Buffer.concat([decipher.update(bytes.subarray(KEY_BYTES + TAG_BYTES)), decipher.final()]);
  return parseJson(filesSchema, gunzipSync(packed, { maxOutputLength: MAX_FILE_BYTES }).toString(), "their content");
}

export function sealingContext(namespace: string | undefined, name: string, user: string): string {
  return `${namespace}/${name}/${user}`;
}

function sharedKey(privateKey: KeyObject, other: string, context: string): Buffer {
  const publicKey = createPublicKey({ key: { kty: "OKP", crv: "X25519", x: other }, format: "jwk" });
  return Buffer.from(
    hkdfSync("sha256", diffieHellman({ privateKey, publicKey }), context, "clustercontroller/files", KEY_BYTES),
  );
}
