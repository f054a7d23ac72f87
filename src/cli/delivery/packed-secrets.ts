/**
 * The Secrets that `deliver` makes. They are written before the Delivery names them, and deleted after it has ceased to.
 * Two runs may overlap. So one that takes up an unused Secret touches it, and a sweep spares what has changed since
 * it was listed.
 */
import { randomUUID } from "node:crypto";
import { type Secret, secrets } from "../../api/core.ts";
import type { DeliverySpec } from "../../api/delivery-spec.ts";
import { GROUP } from "../../api/kind.ts";
import type { KubeObject } from "../../api/meta.ts";
import { isPartOf, SOURCE_LABEL } from "../../delivery/revision/pack.ts";
import { shortNameOf } from "../../delivery/revision/secret-parts.ts";
import { isConflict, isNotFound } from "../../kube/errors.ts";
import { messageOf } from "../../runtime/errors.ts";
import { note } from "../terminal.ts";
import type { Place } from "./look-up.ts";

const TOUCHED_ANNOTATION = `${GROUP}/touched`;

export function listPacked({ client, namespace }: Place, delivery: string): Promise<KubeObject[]> {
  const labelSelector = `${SOURCE_LABEL}=${shortNameOf(delivery)}`;
  return client.resource(secrets, namespace).listMetadata({ labelSelector });
}

export function isNamedBy({ source, clusterValuesFrom = [], helm }: DeliverySpec, secret: string): boolean {
  if (source.secretRef && isPartOf(secret, source.secretRef.name)) return true;
  return [...clusterValuesFrom, ...(helm?.valuesFrom ?? [])].some(({ secretRef }) => secretRef.name === secret);
}

export async function storePacked({ client, namespace }: Place, packed: readonly Secret[]): Promise<void> {
  const objects = client.resource(secrets, namespace);
  for (const secret of packed) {
    try {
      await objects.create(secret);
    } catch (error) {
      if (!isConflict(error)) throw error;
      // It is named by its content.
      const touch = { metadata: { annotations: { [TOUCHED_ANNOTATION]: randomUUID() } } };
      await objects.patch(secret.metadata.name, touch).catch((cause: unknown) => {
        if (!isNotFound(cause)) throw cause;
        return objects.create(secret);
      });
    }
  }
}

/** Deletes those of `listed` that no Delivery needs. The change itself has been made, so a failure is only a warning. */
export async function sweepPacked(place: Place, listed: readonly KubeObject[]): Promise<void> {
  if (listed.length === 0) return;
  const objects = place.client.resource(secrets, place.namespace);
  try {
    // Someone may have copied a Delivery under another name.
    const all = await place.deliveries.list();
    for (const { name, resourceVersion } of listed.map(({ metadata }) => metadata)) {
      if (all.some(({ spec }) => isNamedBy(spec, name))) continue;
      await objects.delete(name, { resourceVersion }).catch((error: unknown) => {
        if (!isConflict(error)) throw error;
      });
    }
  } catch (error) {
    note(`warning: Secrets with earlier files are left behind: ${messageOf(error)}`);
  }
}
