/** Finding a Delivery by the name that a user typed. */
import type { Command } from "commander";
import { clusters } from "../../api/cluster.ts";
import { type Delivery, deliveries } from "../../api/delivery.ts";
import { nearestName } from "../../api/near-names.ts";
import { isNotFound } from "../../kube/errors.ts";
import type { Objects } from "../../kube/objects.ts";
import { UsageError } from "../../runtime/errors.ts";
import { nameList } from "../../views/names.ts";
import { addContextFlags, type Context, type ContextFlags, find, inContext, namespaceOption } from "../context.ts";

export interface PlaceFlags extends ContextFlags {
  daemonNamespace: string;
}

/** The namespace of an origin's cluster in which the Deliveries are. */
export interface Place extends Context {
  namespace: string;
  deliveries: Objects<Delivery>;
  /** A line for the user to copy, from the words after the program's name. */
  line(words: string): string;
}

export function addPlaceFlags(command: Command): Command {
  return addContextFlags(command.addOption(namespaceOption("--daemon-namespace")));
}

/** A command below `delivery` that is about one of them. */
export function addNameArgument(command: Command): Command {
  return command.argument("<NAME>", "the Delivery's name", deliveryName);
}

export function inPlace<T>(flags: PlaceFlags, work: (place: Place) => Promise<T>): Promise<T> {
  const { daemonNamespace: namespace } = flags;
  return inContext(flags, async (context) => {
    const isImplied = namespace === (process.env.CLUSTERCONTROLLER_NAMESPACE ?? namespaceOption().defaultValue);
    const line = (words: string): string =>
      context.hint(`clustercontroller ${words}${isImplied ? "" : ` --daemon-namespace ${namespace}`}`);
    try {
      return await work({ ...context, namespace, deliveries: context.client.resource(deliveries, namespace), line });
    } catch (error) {
      if (!isNotFound(error)) throw error;
      // Where this fails too, the context is not a daemon's at all.
      await context.client.resource(clusters).pages({ limit: 1 }).next();
      throw new Error(await whyNotFound(context, namespace, error));
    }
  });
}

async function whyNotFound({ client, name }: Context, namespace: string, error: unknown): Promise<string> {
  try {
    await client.resource(deliveries, namespace).pages({ limit: 1 }).next();
    return `${(error as Error).message}; check the name, and the daemon's namespace in --daemon-namespace`;
  } catch (cause) {
    if (!isNotFound(cause)) throw cause;
    return (
      `context ${name} has no kind Delivery; upgrade its daemon and add delivery to its --modules, ` +
      "or choose the root's with --context"
    );
  }
}

/** The name of a Delivery, which may be given as kubectl prints it. */
export function deliveryName(text: string): string {
  const name = text.replace(/^(dlv|deliver(y|ies)(\.clustercontroller\.io)?)\//, "");
  if (name.length > 253 || !name.split(".").every((part) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(part))) {
    throw new UsageError(`${JSON.stringify(text)} cannot name a delivery; use lower-case letters, digits, "-" and "."`);
  }
  return name;
}

export async function getDelivery(place: Place, name: string): Promise<Delivery> {
  const delivery = await find(place.deliveries, name);
  if (delivery) return delivery;
  throw new Error(await noSuchDelivery(place, name));
}

/** One that may still be changed. */
export async function getLivingDelivery(place: Place, name: string): Promise<Delivery> {
  const delivery = await getDelivery(place, name);
  refuseIfDeleted(place, delivery);
  return delivery;
}

export function refuseIfDeleted({ line }: Place, { metadata: { name, deletionTimestamp } }: Delivery): void {
  if (deletionTimestamp)
    throw new Error(`${name} is being deleted; \`${line(`delivery status ${name}`)}\` shows what that waits for`);
}

/** The UID keeps a request from landing on another Delivery of the same name. */
export function annotate(
  place: Place,
  { metadata }: Delivery,
  annotations: Record<string, string | null>,
): Promise<Delivery> {
  return place.deliveries.patch(metadata.name, { metadata: { uid: metadata.uid, annotations } });
}

export async function noSuchDelivery(place: Place, name: string): Promise<string> {
  const names = await deliveryNames(place);
  const others = names.length > 0 ? `it has ${nameList(names, 12)}` : `it has none in namespace ${place.namespace}`;
  return `context ${place.name} has no delivery named ${name}; ${suggestion(name, names) ?? others}`;
}

export async function deliveryNames({ deliveries }: Place): Promise<string[]> {
  return (await deliveries.listMetadata()).map(({ metadata }) => metadata.name);
}

export function suggestion(typed: string, names: readonly string[]): string | undefined {
  const meant = nearestName(typed, names);
  return meant && `did you mean ${meant}?`;
}
