import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { MAX_CONTENT_BYTES, openContent, sealContent, sealRepeatably } from "../../../src/messaging/content/sealing.ts";
import { digestOf } from "../../../src/runtime/digest.ts";

const TEXT = Buffer.from("kind: ConfigMap\n".repeat(1000));

test.for([0, 1, 4096, 200_000])("%i bytes open as they were sealed, and grow little", async (bytes) => {
  const plain = randomBytes(bytes);
  const { ref, ciphertext } = await sealContent(plain);
  expect(ref).toMatchObject({ digest: digestOf(ciphertext), bytes: ciphertext.length });
  expect(ciphertext.length).toBeLessThan(bytes + 64);
  expect((await openContent(ciphertext, ref)).equals(plain)).toBe(true);
});

test("equal bytes give other content each time, unless they are sealed repeatably", async () => {
  const [first, second] = await Promise.all([sealContent(TEXT), sealContent(TEXT)]);
  expect(first.ref.key).not.toBe(second.ref.key);
  expect(first.ref.digest).not.toBe(second.ref.digest);
  expect(await sealRepeatably(TEXT)).toEqual(await sealRepeatably(TEXT));
});

test("what cannot be opened is refused, with the cause", async () => {
  const { ref, ciphertext } = await sealContent(TEXT);
  const withByte = (at: number, value: number) => Buffer.from(ciphertext).fill(value, at, at + 1);
  const openRenamed = (other: Buffer) => openContent(other, { ...ref, digest: digestOf(other) });
  const flipped = withByte(20, ciphertext[20] ^ 1);
  await expect(openContent(flipped, ref)).rejects.toThrow("does not match its digest");
  await expect(openRenamed(flipped)).rejects.toThrow("cannot be decrypted");
  await expect(openRenamed(withByte(0, 2))).rejects.toThrow("has format 2, which needs a newer daemon");
  await expect(openContent(ciphertext, { ...ref, key: "" })).rejects.toThrow("cannot be decrypted");
  await expect(openContent(ciphertext, ref, 1000)).rejects.toThrow("unpacks to over");
  await expect(sealContent(Buffer.alloc(MAX_CONTENT_BYTES + 1))).rejects.toThrow("over the limit of 128 MiB");
});
