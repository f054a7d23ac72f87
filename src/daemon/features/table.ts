import { clusters, ROOT } from "../../api/cluster.ts";
import type { Kind } from "../../api/kind.ts";
import type { DaemonOptions } from "../options.ts";
import { advertise, summary } from "./advertise.ts";
import { commands, mirror } from "./commands.ts";
import type { Feature } from "./feature.ts";
import { gateway } from "./gateway.ts";
import { offload } from "./offload.ts";
import { peering, reservations } from "./peering.ts";

/** The daemon starts these and keeps their CRDs, and `doctor` checks what they need. */
const FEATURES: readonly Feature[] = [mirror, commands, gateway, advertise, summary, peering, reservations, offload];

export function featuresOf(options: DaemonOptions): Feature[] {
  return FEATURES.filter(({ module, isFor }) => options.modules.has(module) && (isFor?.(options) ?? true));
}

/** The modules that a feature builds on, and that these options leave out. */
export function modulesLacking({ after = [] }: Feature, { modules }: DaemonOptions): string[] {
  return after.map(({ module }) => module).filter((module) => !modules.has(module));
}

/** The kinds without which a daemon does not start at all. */
export function essentialKindsOf({ name }: DaemonOptions): Kind[] {
  return name === ROOT ? [clusters] : [];
}

/** All that a daemon with these options installs. */
export function kindsOf(options: DaemonOptions): Kind[] {
  return [...new Set([...essentialKindsOf(options), ...featuresOf(options).flatMap(({ kinds }) => kinds)])];
}
