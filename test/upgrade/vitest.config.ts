import { suiteApart } from "../support/config.ts";

export default suiteApart("upgrade");
