import type {
  Converger,
  Goal,
  ObjectKey,
  ObjectState,
  Ownership,
  Pass,
  Remainder,
} from "../../apply/converge/ports.ts";
import type { ReleasePassOptions, Weight } from "../../apply/helm/ports.ts";
import type { RunOrder } from "../order.ts";
import { renderPaced } from "../revision/render.ts";
import type { Revision } from "../revision/revision.ts";

/** A revision made one cluster's own, with the way to install it. */
export interface Bundle {
  /** What it takes in memory. */
  readonly chars: number;
  keys(): Promise<ObjectKey[]>;
  converge(ownership: Ownership, options: ReleasePassOptions): Promise<Pass>;
  /** Gives up what the inventory has and this lacks. */
  shed(ownership: Ownership, how: "Keep" | "Remove"): Promise<Remainder>;
  /** Only where the origin cannot tell, as it renders no chart. */
  weigh?(ownership: Ownership): Promise<Weight>;
  /** As `Release.survey`. Only where a pass that writes nothing would not look at the objects. */
  survey?(ownership: Ownership, only: ReadonlySet<ObjectKey>): Promise<ObjectState[] | undefined>;
}

/** Of manifests. Throws RenderError. */
export async function bundleOf(revision: Revision, order: RunOrder, converger: Converger): Promise<Bundle> {
  const { cluster, ignore, health } = order;
  const goal: Goal = { manifests: await renderPaced(revision, cluster), namespace: revision.namespace, ignore, health };
  return {
    chars: goal.manifests.reduce((sum, manifest) => sum + manifest.length, 0),
    keys: () => converger.keysOf(goal),
    converge: (ownership, options) => converger.converge(goal, ownership, options),
    shed: (ownership, how) => converger.shed(goal, ownership, how),
  };
}
