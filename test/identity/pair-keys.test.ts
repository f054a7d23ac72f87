import { createDecipheriv, createPublicKey, diffieHellman, generateKeyPairSync, hkdfSync } from "node:crypto";
import { expect, test } from "vitest";
import { PairKeys } from "../../src/identity/pair-keys.ts";
import { Untrusted } from "../../src/identity/trust.ts";

const daemon = (name) => new PairKeys({ name, key: `key-of-${name}` });
const [root, paris] = [daemon("root"), daemon("paris")];
const sealed = root.with(paris.own).seal("bonjour ☕", "call");

test("each end opens what the other seals, and no two sealings look alike", () => {
  expect(paris.with(root.own).open(sealed, "call")).toBe("bonjour ☕");
  expect(root.with(paris.own).open(paris.with(root.own).seal("", "reply"), "reply")).toBe("");
  expect(root.with(paris.own).seal("bonjour ☕", "call")).not.toBe(sealed);
});

test.for([
  ["in another context", () => paris.with(root.own).open(sealed, "reply")],
  ["by its sender", () => root.with(paris.own).open(sealed, "call")],
  ["by a third daemon", () => daemon("eu").with(root.own).open(sealed, "call")],
  ["by the receiver's next run", () => daemon("paris").with(root.own).open(sealed, "call")],
  [
    "as from another name",
    () => paris.with({ ...root.own, member: { ...root.own.member, name: "eu" } }).open(sealed, "call"),
  ],
  [
    "as from another key",
    () => paris.with({ ...root.own, member: { name: "root", key: "other" } }).open(sealed, "call"),
  ],
])("a message does not open %s", ([, open]) => {
  expect(open).toThrow(Untrusted);
});

test("a message does not open with any byte changed, or cut short anywhere", () => {
  const bytes = Buffer.from(sealed, "base64");
  for (let index = 0; index < bytes.length; index++) {
    const changed = Buffer.from(bytes);
    changed[index] ^= 1;
    for (const damaged of [changed, bytes.subarray(0, index)]) {
      expect(() => paris.with(root.own).open(damaged.toString("base64"), "call")).toThrow(Untrusted);
    }
  }
});

test("a key that would make the secret known to all is refused", () => {
  expect(() => root.with({ ...paris.own, encryptionKey: Buffer.alloc(32).toString("base64url") })).toThrow();
});

test("the construction is the one that the manual states", () => {
  const { publicKey, privateKey } = generateKeyPairSync("x25519");
  const { x } = publicKey.export({ format: "jwk" });
  const pair = root.with({ member: { name: "rome", key: "key-of-rome" }, encryptionKey: x });
  const bytes = Buffer.from(pair.seal("ciao", "call"), "base64");
  const theirs = createPublicKey({ key: { kty: "OKP", crv: "X25519", x: root.own.encryptionKey }, format: "jwk" });
  const info = `root key-of-root ${root.own.encryptionKey}\nrome key-of-rome ${x}`;
  const key = hkdfSync("sha256", diffieHellman({ privateKey, publicKey: theirs }), "clustercontroller/pair", info, 32);
  const decipher = createDecipheriv("aes-256-gcm", Buffer.from(key), bytes.subarray(0, 12));
  decipher.setAAD(Buffer.from("call")).setAuthTag(bytes.subarray(-16));
  expect(`${decipher.update(bytes.subarray(12, -16))}${decipher.final()}`).toBe("ciao");
});
