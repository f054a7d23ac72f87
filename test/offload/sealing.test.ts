import { createPrivateKey, randomBytes } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_PLAIN_BYTES, newSealingKey, publicKeyOf } from "../../src/identity/sealing.ts";
import { FilesTooLarge, seal, sealingContext, unseal } from "../../src/offload/sealing.ts";

const newKey = () => createPrivateKey(newSealingKey().privateKey);
const key = newKey();
const context = sealingContext("batch", "web", "austin");
const holding = (value) => ({ configMaps: {}, secrets: { keys: { data: { value } } } });
const sealed = seal(holding("swordfish"), publicKeyOf(key), context);
const bytes = Buffer.from(sealed.slice(2), "base64");
const options = { seed: 1, numRuns: 100 };

test("any files come out as they went in", () => {
  const name = fc.stringMatching(/^[a-z0-9][a-z0-9.-]{0,12}$/);
  const data = fc.dictionary(name, fc.string({ unit: "binary" }), { maxKeys: 3 });
  const named = fc.dictionary(name, fc.record({ type: fc.string(), data, binaryData: data }), { maxKeys: 3 });
  const property = fc.property(fc.record({ configMaps: named, secrets: named }), (files) => {
    expect(unseal(seal(files, publicKeyOf(key), context), key, context)).toEqual(files);
  });
  fc.assert(property, options);
});

test("the same files are never sealed alike, since each key may seal only once", () => {
  expect(seal(holding("swordfish"), publicKeyOf(key), context).slice(0, 40)).not.toBe(sealed.slice(0, 40));
});

test.each([
  ["another daemon", newKey(), context],
  ["another namespace", key, sealingContext("other", "web", "austin")],
  ["another delegate", key, sealingContext("batch", "other", "austin")],
  ["another source", key, sealingContext("batch", "web", "other")],
])("%s cannot unseal them", (_who, privateKey, otherContext) => {
  expect(() => unseal(sealed, privateKey, otherContext)).toThrow("unable to authenticate");
});

test("a change to any byte, or a cut at any, is noticed", () => {
  for (const at of bytes.keys()) {
    const changed = Buffer.from(bytes);
    changed[at] ^= 1;
    for (const bad of [changed, bytes.subarray(0, at)])
      expect(() => unseal(`1.${bad.toString("base64")}`, key, context)).toThrow();
  }
});

test("a later form, and content that is not files, are named as such", () => {
  expect(() => unseal(`2.${sealed.slice(2)}`, key, context)).toThrow("a later release");
  expect(() => unseal(seal(holding(1), publicKeyOf(key), context), key, context)).toThrow("content is malformed");
});

test.each([
  ["compressed", () => randomBytes(950 * 1024).toString("base64")],
  ["as they are", () => "a".repeat(MAX_PLAIN_BYTES)],
])("files that are too large %s are refused", (_how, value) => {
  expect(() => seal(holding(value()), publicKeyOf(key), context)).toThrow(FilesTooLarge);
});
