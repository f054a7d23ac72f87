import { setImmediate } from "node:timers/promises";
import { expect } from "vitest";
import { ROOT } from "../../../src/api/cluster.ts";
import { Dice } from "../../simulation/dice.ts";
import { LONGEST_FAULT_MS, strike } from "../../simulation/faults.ts";
import { randomTree } from "../../simulation/simulate.ts";
import { CommandObjects } from "../../simulation/storage.ts";
import { MINUTE_MS, Stage } from "./stage.ts";

const STORM_MS = 90_000;
const NAMES = ["a", "b", "c"];
const ORIGINS = [ROOT, "c1"];

/**
 * Two origins assign and retire while the simulation's faults strike. No member may go back to an earlier assignment
 * or lose one unasked, no origin may think itself restored, and in the end each holds exactly what is wanted.
 * `TRACE=1` prints what happens.
 */
export async function weatherStorm(seed: number): Promise<void> {
  const paths = randomTree(new Dice(seed)).map((path) => path.slice(1).join("/"));
  const stage = await Stage.start(paths.slice(1), {
    seed,
    origins: ORIGINS,
    prepare: (early) => (early.site(ROOT).objects = new CommandObjects(early.world)),
  });
  const { world, network, membership } = stage;
  const { dice, timeline } = world;
  const sites = [...stage.sites.values()];
  const violate = (what: string) => world.violate(`seed ${seed}: ${what}`);
  let edits = 0;
  const latestShown = new Map<string, number>();
  const retiredAt = new Map<string, number>();
  /** As an object with a finalizer would, it stays until the origin has stored the removal. */
  const unstored = new Map<string, [origin: string, cluster: string, name: string]>();

  const retire = (origin: string, cluster: string, name: string) => {
    const key = `${origin} ${cluster} ${name}`;
    const pending = unstored.get(key);
    // An origin that is starting will take it up.
    if (!stage.assigner(origin)) return;
    stage.retire(name, [cluster], origin).then(
      () => unstored.get(key) === pending && unstored.delete(key),
      () => timeline.after(1000, () => unstored.get(key) === pending && retire(origin, cluster, name)),
    );
  };
  const watch = (origin: string) => {
    const assigner = stage.assigner(origin);
    assigner.onChange.add((cluster, name) => {
      if (name && assigner.holdingOf(cluster, name)?.forgottenAtMs) violate(`${origin} forgot ${cluster} ${name}`);
    });
    for (const pending of unstored.values()) if (pending[0] === origin) retire(...pending);
  };
  stage.onOpened = watch;
  ORIGINS.forEach(watch);
  stage.onShown = (cluster, origin, name) => {
    const key = `${origin} ${cluster} ${name}`;
    const assignment = stage.assignee(cluster).get(origin, name);
    const before = latestShown.get(key) ?? 0;
    if (!assignment || assignment.isLast) {
      if (!(retiredAt.get(key) > before)) violate(`${key} was removed unasked`);
      return;
    }
    const edit = Number.parseInt(assignment.body, 10);
    if (edit < before) violate(`${key} went back from ${before} to ${edit}`);
    latestShown.set(key, edit);
  };

  const edit = () => {
    const [origin, name] = [dice.pick(ORIGINS), dice.pick(NAMES)];
    const isRemoval = dice.chance(0.3);
    const body = String(++edits).padEnd(dice.spread(10, 20_000), ".");
    for (const { name: cluster, firstPath } of sites) {
      if (!firstPath.includes(origin) || dice.chance(0.3) || !stage.assigner(origin)) continue;
      const key = `${origin} ${cluster} ${name}`;
      unstored.delete(key);
      if (isRemoval) {
        retiredAt.set(key, edits);
        unstored.set(key, [origin, cluster, name]);
        retire(origin, cluster, name);
      } else stage.assign(cluster, name, body, { origin });
    }
  };
  const during = (count: number, act: () => void) => {
    for (let index = 0; index < count; index++) timeline.after(dice.between(0, STORM_MS), act);
  };
  during(dice.between(4, 24), () => strike({ world, network, membership, sites }));
  during(dice.between(10, 40), edit);
  world.stormy = true;
  await stage.play(STORM_MS);
  world.stormy = false;
  await stage.play(LONGEST_FAULT_MS + 10_000);

  const differences = () =>
    ORIGINS.flatMap((origin) =>
      sites
        .filter(({ name }) => membership.pathOf(name).includes(origin))
        .flatMap(({ name: cluster }) =>
          NAMES.filter((name) => {
            const wanted = stage.wanted.get(origin)?.get(`${cluster} ${name}`)?.[2];
            const holding = stage.assigner(origin).holdingOf(cluster, name);
            const isHeard = wanted ? holding?.isCurrent && holding.isReportCurrent : !holding;
            return stage.held(cluster, origin)[name] !== wanted || !isHeard;
          }).map((name) => `${origin} ${cluster} ${name}`),
        ),
    ).concat(stage.documents(ROOT, "retired"));
  for (let minutes = 0; minutes < 20 && differences().length > 0; minutes++) await stage.play(MINUTE_MS);
  expect(differences(), `seed ${seed} never settled`).toEqual([]);
  // A simulation never waits for real I/O, so the test runner gets its turn here.
  await setImmediate();
}
