import type { ConfigMap } from "../../api/core.ts";
import { GROUP } from "../../api/kind.ts";
import { CA_CONFIG_MAP } from "../../identity/fingerprint.ts";
import type { Objects } from "../../kube/objects.ts";

const FOUNDED_ANNOTATION = `${GROUP}/founded`;

/** Whether the root has ever had a Cluster object. It is noted beside the CA's certificate, which outlasts the CRD. */
export class Founding {
  readonly #configMaps: Objects<ConfigMap>;

  constructor(configMaps: Objects<ConfigMap>) {
    this.#configMaps = configMaps;
  }

  async isNoted(): Promise<boolean> {
    return (await this.#configMaps.get(CA_CONFIG_MAP))?.metadata.annotations?.[FOUNDED_ANNOTATION] !== undefined;
  }

  async note(): Promise<void> {
    if (await this.isNoted()) return;
    await this.#configMaps.patch(CA_CONFIG_MAP, { metadata: { annotations: { [FOUNDED_ANNOTATION]: "true" } } });
  }
}
