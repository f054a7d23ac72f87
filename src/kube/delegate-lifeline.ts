/** A DelegatePod that was spared when its CRD was deleted bears a deletionTimestamp for good, which then means nothing. */
import { type DelegatePod, LIFELINE_ANNOTATION, lifelineOf } from "../api/delegate-pod.ts";
import type { Objects } from "./objects.ts";

/** The delegate as it is to be treated. */
export function asMeant(delegate: DelegatePod): DelegatePod {
  if (lifelineOf(delegate) !== "spared") return delegate;
  const { deletionTimestamp: _void, ...metadata } = delegate.metadata;
  return { ...delegate, metadata };
}

/** Deletes it, or does what stands for that. With `ifUnchanged`, a change since it was read is a conflict. */
export async function endDelegate(
  objects: Objects<DelegatePod>,
  delegate: DelegatePod,
  { ifUnchanged = false } = {},
): Promise<void> {
  const { name, uid } = delegate.metadata;
  const preconditions = { uid, ...(ifUnchanged && { resourceVersion: delegate.metadata.resourceVersion }) };
  if (lifelineOf(delegate) !== "spared") await objects.delete(name, preconditions);
  else await objects.patch(name, { metadata: { ...preconditions, annotations: { [LIFELINE_ANNOTATION]: "cut" } } });
}
