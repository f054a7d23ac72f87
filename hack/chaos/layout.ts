import { ROOT } from "../../src/api/cluster.ts";

interface Place {
  name: string;
  parent?: string;
  /** The relay below the root that it is, or lies beneath. */
  region?: string;
  store: "api" | "directory";
}

export const REGIONS = ["north", "east", "south", "west"];

/** Three levels below the root, with both stores among the relays and among the leaves. Parents come first. */
export const PLACES: readonly Place[] = [
  { name: ROOT, store: "api" },
  ...REGIONS.flatMap((region, index): Place[] => [
    { name: region, parent: ROOT, region, store: index % 2 ? "api" : "directory" },
    { name: `${region}-hub`, parent: region, region, store: "directory" },
    { name: `${region}-depot`, parent: region, region, store: "directory" },
    { name: `${region}-shop-1`, parent: `${region}-hub`, region, store: "directory" },
    { name: `${region}-shop-2`, parent: `${region}-hub`, region, store: "api" },
  ]),
];

export const NAMES = PLACES.map(({ name }) => name);

export const CANARY = "north-till";
export const ALL_TILLS = "*-till";

/** Leaves that take deliveries and no writes. Each has an API server of its own, and no shim. */
export const TILLS: readonly Place[] = [
  { name: CANARY, parent: "north-hub", store: "api" },
  { name: "south-till", parent: "south-hub", store: "directory" },
  { name: "west-till", parent: "west", store: "api" },
];

/** Frozen like the rest but never killed, so that a leak has time to show: two relays, and a leaf of each store. */
export const SPARED = ["north", "east-hub", "south-shop-1", "west-shop-2"];

/** A relay and a leaf whose way up is sometimes thin, and whose shims sometimes answer at length. */
export const REMOTE = ["south-hub", "east-depot"];

/** The root is killed only in this first part of the run. Memory is judged on the rest. */
export const ROOT_MORTAL_FRACTION = 0.3;
