import { suiteApart } from "../support/config.ts";

// The files take turns on the same two clusters.
export default suiteApart("nodes", { maxWorkers: 1 });
