import { isDeepStrictEqual } from "node:util";
import type { KubeObject } from "../api/meta.ts";
import type { Objects } from "./objects.ts";

/**
 * Makes an object's top-level fields what they should be, and says whether it had to write. It reads first, so a
 * daemon needs no right to write what was installed for it.
 */
export async function ensureObject<T extends KubeObject>(objects: Objects<T>, wanted: T): Promise<boolean> {
  const { metadata, ...fields } = wanted;
  const present = await objects.get(metadata.name);
  if (!present) {
    await objects.create(wanted);
    return true;
  }
  const mended = { ...present, ...fields };
  if (isDeepStrictEqual(mended, present)) return false;
  // A binding's role is the one field of these objects that cannot be edited.
  if ("roleRef" in present && "roleRef" in wanted && !isDeepStrictEqual(present.roleRef, wanted.roleRef)) {
    await objects.delete(metadata.name, { uid: present.metadata.uid });
    await objects.create(wanted);
  } else {
    await objects.update(mended);
  }
  return true;
}
