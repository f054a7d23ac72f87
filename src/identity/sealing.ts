/**
 * Encrypts to one daemon what must pass through an object that others can read. The form is `1.` and then, in base64:
 * a one-time X25519 key, a GCM tag, and the gzipped bytes under AES-256.
 */
import {
  createCipheriv,
  createDecipheriv,
  createPrivateKey,
  createPublicKey,
  diffieHellman,
  generateKeyPairSync,
  hkdfSync,
  type KeyObject,
} from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { type Format, readOrCreate } from "../state/document.ts";
import type { Store } from "../state/store.ts";
import { keyPem } from "./signature.ts";

export const SEALING_DOCUMENT = "sealing";
const PREFIX = "1.";
const KEY_BYTES = 32;
const TAG_BYTES = 16;
/** Each key seals one message. */
const NONCE = Buffer.alloc(12);
export const MAX_PLAIN_BYTES = 16 * 1024 * 1024;

export const sealingKeyFormat: Format<{ privateKey: string }> = {
  version: 1,
  schema: z.object({ privateKey: z.string() }),
  cure: "delete it, and the daemon will make another",
};

/** This daemon's key, made on first use. */
export async function openSealingKey(store: Store): Promise<KeyObject> {
  return createPrivateKey((await readOrCreate(store, SEALING_DOCUMENT, sealingKeyFormat, newSealingKey)).privateKey);
}

export function newSealingKey(): { privateKey: string } {
  return { privateKey: keyPem(generateKeyPairSync("x25519").privateKey) };
}

export function publicKeyOf(privateKey: KeyObject): string {
  return createPublicKey(privateKey).export({ format: "jwk" }).x ?? "";
}

/** `context` says what it is for, so that it cannot be reused for anything else. */
export function seal(plain: Buffer, recipient: string, context: string): string {
  const { privateKey } = generateKeyPairSync("x25519");
  const cipher = createCipheriv("aes-256-gcm", sharedKey(privateKey, recipient, context), NONCE);
  const body = Buffer.concat([cipher.update(gzipSync(plain)), cipher.final()]);
  const sender = Buffer.from(publicKeyOf(privateKey), "base64url");
  return PREFIX + Buffer.concat([sender, cipher.getAuthTag(), body]).toString("base64");
}

export function unseal(sealed: string, privateKey: KeyObject, context: string): Buffer {
  if (!sealed.startsWith(PREFIX)) throw new Error("a later release sealed them");
  const bytes = Buffer.from(sealed.slice(PREFIX.length), "base64");
  const key = sharedKey(privateKey, bytes.subarray(0, KEY_BYTES).toString("base64url"), context);
  const decipher = createDecipheriv("aes-256-gcm", key, NONCE, { authTagLength: TAG_BYTES });
  decipher.setAuthTag(bytes.subarray(KEY_BYTES, KEY_BYTES + TAG_BYTES));
  const packed = Buffer.concat([decipher.update(bytes.subarray(KEY_BYTES + TAG_BYTES)), decipher.final()]);
  return gunzipSync(packed, { maxOutputLength: MAX_PLAIN_BYTES });
}

function sharedKey(privateKey: KeyObject, other: string, context: string): Buffer {
  const publicKey = createPublicKey({ key: { kty: "OKP", crv: "X25519", x: other }, format: "jwk" });
  return Buffer.from(
    hkdfSync("sha256", diffieHellman({ privateKey, publicKey }), context, "clustercontroller/sealed", KEY_BYTES),
  );
}
