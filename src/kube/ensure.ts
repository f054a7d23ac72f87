import { isDeepStrictEqual } from "node:util";
import type { KubeObject } from "../api/meta.ts";
import { type Informer, keyOf } from "./informer.ts";
import type { Objects } from "./objects.ts";

/** One who marks its objects and watches them. They are written by server-side apply, marks and all. */
interface Keeper<T extends KubeObject> {
  cache: Informer<T> | undefined;
  owns(stored: T): boolean;
  neverAdopts: boolean;
}

/**
 * Makes an object's top-level fields what they should be, and says whether it had to write. It reads first, so a
 * daemon needs no right to write what was installed for it.
 */
export async function ensureObject<T extends KubeObject & { roleRef?: unknown }>(
  objects: Objects<T>,
  wanted: T,
  keeper?: Keeper<T>,
): Promise<boolean> {
  const { metadata, ...fields } = wanted;
  const cached = keeper?.cache?.get(keyOf(wanted));
  let stored = cached ?? (await objects.get(metadata.name));
  if (stored) {
    if (keeper?.neverAdopts && !keeper.owns(stored)) {
      throw new Error(`there is already a ${objects.resource.kind} ${keyOf(stored)} that the daemon did not make`);
    }
    const lacksMarks = keeper && !(cached && keeper.owns(cached));
    if (!lacksMarks && isDeepStrictEqual({ ...stored, ...fields }, stored)) return false;
    // A binding's role is the one field of these objects that cannot be edited.
    if (!isDeepStrictEqual(stored.roleRef, wanted.roleRef)) {
      await objects.delete(metadata.name, { uid: stored.metadata.uid });
      stored = undefined;
    }
  }
  if (keeper) {
    const saved = await objects.apply(wanted);
    keeper.cache?.observe(saved);
  } else {
    await (stored ? objects.update({ ...stored, ...fields }) : objects.create(wanted));
  }
  return true;
}
