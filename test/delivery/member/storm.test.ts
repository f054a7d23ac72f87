import { expect, test } from "vitest";
import { Dice } from "../../simulation/dice.ts";
import { configMap } from "../revision/sources.ts";
import { keyOf, MINUTE, SECOND, Site } from "./site.ts";

const DELIVERIES = ["a", "b", "c"];
const OBJECTS = ["one", "two", "three", "four", "five", "six"];
const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 8) }, (_, index) => index + 1);
/** A delete that is on its way cannot be called back. */
const IN_FLIGHT_MS = 20;

test.each(SEEDS)(
  "seed %i: nothing that is wanted is deleted, and the latest state comes once faults end",
  async (seed) => {
    const dice = new Dice(seed);
    const site = new Site();
    const wanted = new Map<string, { delivery: string; sinceMs: number }>();
    const wrongs: string[] = [];
    site.workloads.onWrite.add(({ verb, key }) => {
      const isWanted = wanted.get(key)?.sinceMs < site.timeline.nowMs - IN_FLIGHT_MS;
      if (verb === "delete" && isWanted) wrongs.push(`${key} was deleted at ${site.timeline.nowMs} ms`);
    });

    const announce = (delivery: string) => {
      const names = OBJECTS.filter((name) => wanted.get(keyOf(name))?.delivery === delivery);
      const manifests = names.map((name) => configMap(name, { delivery }));
      if (names.length > 0) site.run(delivery, manifests);
      else site.assign(delivery, { action: "Remove" });
    };
    const move = async () => {
      const key = keyOf(dice.pick(OBJECTS));
      const before = wanted.get(key);
      const delivery = dice.pick([...DELIVERIES, undefined]);
      if (delivery) wanted.set(key, { delivery, sinceMs: before?.sinceMs ?? site.timeline.nowMs });
      else wanted.delete(key);
      const changed = [before?.delivery, delivery];
      for (const one of dice.chance(0.5) ? changed : changed.reverse()) {
        if (!one) continue;
        announce(one);
        if (before && delivery) await site.pass(dice.spread(1, 3 * SECOND));
      }
    };
    const faults = [
      () => site.restart(),
      () => site.workloads.edit(keyOf(dice.pick(OBJECTS)), "someone"),
      () => site.workloads.delete(keyOf(dice.pick(OBJECTS))),
      () => Object.assign(site, { [dice.pick(["isApiDown", "isDiskFull"])]: dice.chance(0.4) }),
      () => Object.assign(site, { isLinked: dice.chance(0.6) }),
    ];
    for (let step = 0; step < 40; step++) {
      await (dice.chance(0.5) ? move() : dice.pick(faults)());
      await site.pass(dice.spread(1, 20 * SECOND));
    }
    Object.assign(site, { isApiDown: false, isDiskFull: false, isLinked: true });
    await site.pass(3 * MINUTE);

    expect(wrongs).toEqual([]);
    const objects = [...site.workloads.objects];
    expect(new Map(objects.map(([key, { owner, editedBy }]) => [key, editedBy ?? owner]))).toEqual(
      new Map([...wanted].map(([key, { delivery }]) => [key, `root/ns/${delivery}`])),
    );
    const running = new Set([...wanted.values()].map(({ delivery }) => delivery));
    for (const delivery of running) expect(site.reportOf(delivery).state).toBe("Ready");
    expect([site.assignments.size, site.files.size, site.shelved.size]).toEqual(Array(3).fill(running.size));
  },
);
