import { describe, expect, test } from "vitest";
import { candidateParents, nextStep } from "../../src/tree/parents.ts";

const peer = (name, ...addresses) => ({ name, addresses: addresses.length > 0 ? addresses : [`${name}:1`] });
const PARIS = ["root", "eu", "fr", "paris"];
const ancestors = [peer("fr"), peer("eu"), peer("root")];

describe("the parents to try", () => {
  test.for([
    ["with nothing learnt, the flag is taken for home", {}, ["flag:1"], ["fr flag:1"]],
    [
      "home comes first, then its neighbours, then the ancestors upward",
      { ancestors, neighbours: [peer("de")] },
      [],
      ["fr fr:1", "de de:1", "eu eu:1", "root root:1"],
    ],
    ["the flag comes before a learnt address", { ancestors: [peer("fr")] }, ["flag:1"], ["fr flag:1", "fr fr:1"]],
    ["an address is tried once", { ancestors: [peer("fr"), peer("eu", "fr:1")] }, ["fr:1"], ["fr fr:1"]],
    [
      "a flag that leads to an ancestor takes that ancestor's place",
      { ancestors, configured: "eu" },
      ["flag:1"],
      ["fr fr:1", "eu flag:1", "eu eu:1", "root root:1"],
    ],
    [
      "after a move, the flag's old parent comes last",
      { ancestors, configured: "us" },
      ["flag:1"],
      ["fr fr:1", "eu eu:1", "root root:1", "us flag:1"],
    ],
    ["a former ancestor is left out", { ancestors: [peer("us"), peer("root")] }, [], ["root root:1"]],
    ["a cluster never tries itself", { neighbours: [peer("paris"), peer("de")] }, [], ["de de:1"]],
  ])("%s", ([, known, flags, expected]) => {
    const candidates = candidateParents(PARIS, { ancestors: [], neighbours: [], ...known }, flags);
    expect(candidates.map(({ name, address }) => `${name} ${address}`)).toEqual(expected);
  });

  test("orphans spread over the neighbours, in whatever order they learnt of them", () => {
    const neighbours = ["de", "es", "it", "pl"].map((name) => peer(name));
    const choices = (known) =>
      Array.from({ length: 400 }, (_, index) => {
        return candidateParents(["root", "fr", `shop-${index}`], { ancestors: [], neighbours: known }, [])[0].name;
      });
    const chosen = choices(neighbours);
    expect(choices(neighbours.toReversed())).toEqual(chosen);
    for (const { name } of neighbours) expect(chosen.filter((other) => other === name).length).toBeGreaterThan(70);
  });
});

describe("a daemon with a live parent", () => {
  const home = (heldFor = 0) => ({ isHome: true, reachesRoot: true, heldFor });
  const other = (heldFor = 0) => ({ isHome: false, reachesRoot: true, heldFor });
  const cutOff = (standing) => ({ ...standing, reachesRoot: false });

  test.for([
    ["stays at a home that reaches the root", { parent: home() }, "stay"],
    ["gives a home that is cut off one interval", { parent: cutOff(home(0.5)) }, "stay"],
    ["then searches", { parent: cutOff(home(1)) }, "search"],
    ["waits for its turn in a crowd", { parent: cutOff(home(9)), isTurnToSearch: false }, "stay"],
    ["probes its home meanwhile", { parent: cutOff(other(9)), isTurnToSearch: false }, "probeHome"],
    ["probes its home while it is adopted", { parent: other() }, "probeHome"],
    ["searches when its adopter is cut off", { parent: cutOff(other(1)) }, "search"],
    ["waits before it leaves a parent that is cut off", { parent: cutOff(home()), standby: other(1.5) }, "stay"],
    ["then leaves for one that reaches the root", { parent: cutOff(home()), standby: other(2) }, "switch"],
    ["waits longer the deeper it is", { parent: cutOff(home()), standby: other(2), depth: 4 }, "stay"],
    ["drops the standby once its parent recovers", { parent: home(), standby: other() }, "dropStandby"],
    ["gives a standby time to bring a beacon", { parent: cutOff(home()), standby: cutOff(other(1)) }, "stay"],
    ["drops a standby that brings none", { parent: cutOff(home()), standby: cutOff(other(2)) }, "dropStandby"],
    ["drops a second link to its home", { parent: home(), standby: home(9) }, "dropStandby"],
    ["does not return to a home that has only just come back", { parent: other(), standby: home(3.5) }, "stay"],
    ["returns once home is steady", { parent: other(), standby: home(4) }, "switch"],
    ["returns sooner if its adopter is cut off", { parent: cutOff(other()), standby: home(2) }, "switch"],
    ["does not give up the root for its home", { parent: other(), standby: cutOff(home(999)) }, "stay"],
    ["returns home if neither reaches the root", { parent: cutOff(other()), standby: cutOff(home(4)) }, "switch"],
    ["waits twice as long after each relapse", { parent: other(), standby: home(15.5), relapses: 2 }, "stay"],
    ["returns when that wait is over", { parent: other(), standby: home(16), relapses: 2 }, "switch"],
    [
      "returns in the end after any number of relapses",
      { parent: other(), standby: home(128), relapses: 99 },
      "switch",
    ],
  ])("%s", ([, situation, step]) => {
    expect(nextStep({ standby: undefined, depth: 3, relapses: 0, isTurnToSearch: true, ...situation })).toBe(step);
  });
});
