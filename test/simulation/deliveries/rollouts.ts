import { LONGEST_FAULT_MS } from "../faults.ts";
import { type Estate, MINUTE_MS } from "./estate.ts";
import { APP, type Release, Releases } from "./releases.ts";
import { RolloutChecks } from "./rollout-checks.ts";
import { differenceIn, unreadiness } from "./state-checks.ts";

/** Good and bad revisions go through stages during a storm. */
export async function rollouts(estate: Estate): Promise<void> {
  const { world, hub, names } = estate;
  const releases = new Releases(estate);
  new RolloutChecks(estate, releases);
  const differenceFrom = (release: Release) => names.map((name) => differenceIn(estate, name, [release])).find(Boolean);
  const unrest = () => {
    releases.approve();
    if (releases.latest.fate === "Runs")
      return differenceFrom(releases.latest) ?? unreadiness(estate, APP, names.length);
    const { phase, halt, rollout } = hub.statusOf(APP) ?? {};
    const isStopped =
      releases.rollout.onFailure === "Halt" ? halt?.reason === "TooManyFailures" : phase === "RolledBack";
    if (!isStopped) return `a bad revision is ${JSON.stringify(hub.get(APP).status)}`;
    return phase === "RolledBack" ? differenceFrom(releases.releaseOf(rollout.stable)) : undefined;
  };
  const releaseUnseen = () => {
    const canaries = [...estate.sites.values()].filter(({ name }) => releases.stageOf(name) === 0);
    if (canaries.includes(estate.root)) return;
    for (const site of canaries) void estate.restart(site, LONGEST_FAULT_MS);
    world.timeline.after(10_000, () => releases.release(releases.someFate()));
  };

  releases.release("Runs");
  await estate.settle(unrest);
  releases.release(releases.someFate());
  await estate.storm(4 * MINUTE_MS, (during) => {
    during(world.dice.between(0, 3), () => releases.release(releases.someFate()));
    during(world.dice.between(0, 1), releaseUnseen);
    during(20, () => releases.approve());
  });
  await estate.settle(unrest);
  if (releases.latest.fate !== "Runs") {
    // It stays stopped across a restart, and holds up no good one.
    await estate.restart(estate.root);
    await estate.play(MINUTE_MS);
    await estate.settle(unrest);
    releases.release("Runs");
    await estate.settle(unrest);
  }
}
