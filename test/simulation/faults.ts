import { ROOT } from "../../src/api/cluster.ts";
import type { Membership } from "./membership.ts";
import type { Network } from "./network.ts";
import type { Site } from "./site.ts";
import type { World } from "./world.ts";

export const LONGEST_FAULT_MS = 60_000;
/** Clusters in a home path, the root too. */
export const DEEPEST = 5;

interface Stage {
  world: World;
  network: Network;
  membership: Membership;
  sites: Site[];
}

/** Does some harm, which ends by itself after `forMs`. Returns what it did, or nothing if it found no occasion. */
type Fault = (stage: Stage, site: Site, forMs: number) => string | undefined;

const stop: Fault = ({ world: { dice, timeline } }, site, forMs) => {
  if (!site.isRunning) return;
  const how = dice.pick(["SIGTERM", "SIGKILL", "power cut"] as const);
  const setBackMs = dice.chance(0.25) ? dice.spread(1000, 300_000) : 0;
  void site.stop(how).then(() => {
    site.skewMs -= setBackMs;
    timeline.after(forMs, () => void site.start());
  });
  return `${how} at ${site.name}${setBackMs ? `, whose clock goes back by ${setBackMs} ms` : ""}`;
};

const freeze: Fault = ({ world }, { name, isRunning, process }, forMs) => {
  if (!isRunning) return;
  process.state = "frozen";
  world.timeline.after(forMs, () => process.thaw());
  return `freeze ${name}`;
};

const partition: Fault = ({ world, network, sites }, site, forMs) => {
  const withSubtree = world.dice.chance(0.5);
  const isInside = (other: Site) => (withSubtree ? other.firstPath.includes(site.name) : world.dice.chance(0.3));
  const inside = sites.filter((other) => other === site || isInside(other));
  for (const a of inside) {
    for (const b of sites.filter((other) => !inside.includes(other))) {
      for (const wire of [network.wire(a.name, b.name), network.wire(b.name, a.name)]) {
        wire.cutUntilMs = Math.max(wire.cutUntilMs, world.timeline.nowMs + forMs);
      }
    }
  }
  return `partition off ${inside.map(({ name }) => name)}`;
};

/** Harms the link to the site's parent, in one direction or both. */
function onUplink(what: string, field: "cutUntilMs" | "slowUntilMs"): Fault {
  return ({ world, network }, { name, tree }, forMs) => {
    const parent = tree?.router.parent?.peer.member.name;
    if (!parent) return;
    const [up, down] = [network.wire(name, parent), network.wire(parent, name)];
    const [direction, wires] = world.dice.pick(Object.entries({ up: [up], down: [down], "both ways": [up, down] }));
    for (const wire of wires) wire[field] = Math.max(wire[field], world.timeline.nowMs + forMs);
    return `${what} ${parent}/${name} ${direction}`;
  };
}

/** Leaves the link to the site's parent a few kilobytes a second, and may reset its connections again and again. */
const thin: Fault = ({ world: { dice, timeline }, network }, { name, tree }, forMs) => {
  const parent = tree?.router.parent?.peer.member.name;
  if (!parent) return;
  const bytesPerSecond = dice.spread(2000, 16_000);
  for (const wire of [network.wire(name, parent), network.wire(parent, name)]) {
    wire.bytesPerSecond = bytesPerSecond;
    wire.thinUntilMs = Math.max(wire.thinUntilMs, timeline.nowMs + forMs);
  }
  const flapMs = dice.chance(0.7) ? dice.between(4000, 20_000) : forMs;
  for (let atMs = flapMs; atMs < forMs; atMs += flapMs) timeline.after(atMs, () => network.reset(name, parent));
  return `thin ${parent}/${name} to ${bytesPerSecond} B/s, for ${flapMs} ms at a time`;
};

/** An origin's daemon loses its API server, which users still reach. */
const outage: Fault = ({ world, sites }, _site, forMs) => {
  const { name, objects } = world.dice.pick(sites.filter((site) => site.objects));
  objects.cutOff(forMs);
  return `cut ${name} off from its API`;
};

const move: Fault = ({ world, membership, sites }, { name }) => {
  if (name === ROOT || !sites[0].isRunning) return;
  const paths = sites.map((site) => membership.pathOf(site.name));
  const height = Math.max(...paths.filter((path) => path.includes(name)).map((p) => p.length - p.indexOf(name)));
  const home = world.dice.pick(paths.filter((path) => !path.includes(name) && path.length + height <= DEEPEST));
  if (!home) return;
  membership.move(name, home.at(-1));
  return `move ${name} to ${home.join("/")}`;
};

const FAULTS = [
  stop,
  stop,
  freeze,
  partition,
  onUplink("cut", "cutUntilMs"),
  onUplink("delay", "slowUntilMs"),
  thin,
  outage,
  move,
];

export function strike(stage: Stage): void {
  const { world, sites } = stage;
  const site = world.dice.chance(0.1) ? sites[0] : world.dice.pick(sites);
  const forMs = world.dice.chance(0.5) ? world.dice.spread(200, 20_000) : world.dice.between(15_000, LONGEST_FAULT_MS);
  const what = world.dice.pick(FAULTS)(stage, site, forMs);
  if (what) world.trace?.("FAULT", `${what} (${forMs} ms)`);
}
