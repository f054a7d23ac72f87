import { randomBytes, subtle } from "node:crypto";
import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";
import { codeOf } from "../../runtime/errors.ts";
import type { ContentRef, SealedContent } from "./ports.ts";

const MIB = 1024 * 1024;
/** Of the plain bytes. It also bounds what decompression may yield. */
export const MAX_CONTENT_BYTES = 128 * MIB;
/** What does not compress grows a little. */
export const MAX_CIPHERTEXT_BYTES = MAX_CONTENT_BYTES + MIB;

/** The ciphertext is this byte, a nonce, and the brotli stream under AES-256-GCM with its tag. */
const FORMAT = 1;
const NONCE_BYTES = 12;
const KEY_BYTES = 32;

/** These bytes are not the content that was named, or they cannot be read with its key. */
export class DamagedContent extends Error {}

/** Compresses and encrypts under a new key. All the work is done off the event loop. */
export async function sealContent(plain: Buffer): Promise<SealedContent> {
  if (plain.length > MAX_CONTENT_BYTES) {
    throw new RangeError(`content of ${plain.length} bytes is over the limit of ${MAX_CONTENT_BYTES / MIB} MiB`);
  }
  const key = randomBytes(KEY_BYTES);
  const header = Buffer.concat([Buffer.of(FORMAT), randomBytes(NONCE_BYTES)]);
  const body = await crypt("encrypt", key, header, await compress(plain));
  const ciphertext = Buffer.concat([header, body]);
  const ref = { digest: await contentDigest(ciphertext), bytes: ciphertext.length, key: key.toString("base64") };
  return { ref, ciphertext };
}

/** The plain bytes. Throws `DamagedContent`. */
export async function openContent(ciphertext: Buffer, ref: ContentRef): Promise<Buffer> {
  const damaged = (why: string): DamagedContent => new DamagedContent(`content ${ref.digest.slice(0, 12)} ${why}`);
  if (!(await matches(ciphertext, ref))) throw damaged("does not match its digest");
  if (ciphertext[0] !== FORMAT) throw damaged(`has format ${ciphertext[0]}, which needs a newer daemon`);
  const [header, body] = [ciphertext.subarray(0, 1 + NONCE_BYTES), ciphertext.subarray(1 + NONCE_BYTES)];
  const compressed = await crypt("decrypt", Buffer.from(ref.key, "base64"), header, body).catch(() => {
    throw damaged("cannot be decrypted with its key");
  });
  return promisify(brotliDecompress)(compressed, { maxOutputLength: MAX_CONTENT_BYTES, chunkSize: MIB / 4 }).catch(
    (error: unknown) => {
      const isTooLarge = codeOf(error) === "ERR_BUFFER_TOO_LARGE";
      throw damaged(isTooLarge ? `unpacks to over ${MAX_CONTENT_BYTES / MIB} MiB` : "cannot be decompressed");
    },
  );
}

/** Whether this is the ciphertext of that name. It takes no key, so a relay can tell too. */
export async function matches(ciphertext: Buffer, name: Pick<ContentRef, "digest" | "bytes">): Promise<boolean> {
  return ciphertext.length === name.bytes && (await contentDigest(ciphertext)) === name.digest;
}

async function contentDigest(ciphertext: Buffer): Promise<string> {
  return Buffer.from(await subtle.digest("SHA-256", ciphertext)).toString("hex");
}

function compress(plain: Buffer): Promise<Buffer> {
  const params = {
    [constants.BROTLI_PARAM_QUALITY]: qualityFor(plain.length),
    [constants.BROTLI_PARAM_SIZE_HINT]: plain.length,
  };
  return promisify(brotliCompress)(plain, { params, chunkSize: MIB / 4 });
}

/** Content is packed once and crosses many links, so it gets the best quality that takes about a second at most. */
function qualityFor(bytes: number): number {
  if (bytes <= MIB / 8) return 11;
  if (bytes <= 4 * MIB) return 9;
  return bytes <= 16 * MIB ? 5 : 3;
}

async function crypt(way: "encrypt" | "decrypt", key: Buffer, header: Buffer, data: Buffer): Promise<Buffer> {
  const imported = await subtle.importKey("raw", key, "AES-GCM", false, [way]);
  const algorithm = { name: "AES-GCM", iv: header.subarray(1), additionalData: header };
  return Buffer.from(await subtle[way](algorithm, imported, data));
}
