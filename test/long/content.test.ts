import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { sealContent } from "../../src/messaging/content/sealing.ts";
import { ContentService } from "../../src/messaging/content/service.ts";
import { bothStores, entriesOf } from "../state/stores.ts";
import { embeddedFleet } from "../support/embedded-fleet.ts";

const fleet = embeddedFleet({ eu: {}, paris: { parent: "eu" } });

test.for(bothStores())("50 MiB that do not compress cross a relay, and are kept in $kind", async ({ emptyStore }) => {
  // Each takes the place of its daemon's own, so that the test chooses the store.
  const serviceOf = (name: string, store) => new ContentService(fleet.daemon(name).tree, store);
  const plain = randomBytes(50 * 1024 * 1024);
  const { ref, ciphertext } = await sealContent(plain);
  const withdraw = serviceOf("root", await emptyStore()).outlet.offer(ref, async () => ciphertext);
  const store = await emptyStore();
  const { signal } = fleet.daemon("paris").tree;
  expect((await serviceOf("paris", store).shelf().obtain("root", ref, { signal })).equals(plain)).toBe(true);

  withdraw();
  // From an origin that does not offer it, so it can only come from the store.
  const shelf = serviceOf("paris", store).shelf();
  expect((await shelf.obtain("paris", ref, { signal })).equals(plain)).toBe(true);
  await shelf.keepOnly([]);
  expect([await entriesOf(store, "shelf"), await entriesOf(store, "chunk")]).toEqual([{}, {}]);
});
