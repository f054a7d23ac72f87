import { suiteApart } from "../support/config.ts";

// These files compute more than they wait, so more at once would only bring each nearer to its time-out.
export default suiteApart("long", { maxWorkers: 3 });
