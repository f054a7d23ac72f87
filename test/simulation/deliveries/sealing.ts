import { createHash } from "node:crypto";

const nameOf = (bytes: Buffer) => ({ digest: createHash("sha256").update(bytes).digest("hex"), bytes: bytes.length });
const seal = async (plain: Buffer) => ({ ref: { ...nameOf(plain), key: "" }, ciphertext: plain });

/** In place of the work that src/messaging/content/sealing.ts does on other threads, which no seed could replay. */
export const unsealed = {
  sealContent: seal,
  sealRepeatably: seal,
  matches: async (ciphertext: Buffer, { digest }) => nameOf(ciphertext).digest === digest,
  openContent: async (ciphertext: Buffer) => ciphertext,
};
