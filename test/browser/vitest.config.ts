import { suiteApart } from "../support/config.ts";

export default suiteApart("browser");
