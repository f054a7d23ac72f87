import { firstSeeds, QUICK_SEEDS, testSeeds } from "../simulation/seeds.ts";

testSeeds(firstSeeds(300).slice(QUICK_SEEDS));
