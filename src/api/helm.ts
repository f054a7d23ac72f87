import type { KubeObject } from "./meta.ts";

const RELEASE_ANNOTATION = "meta.helm.sh/release-name";

/** The Helm release that owns an object. The managed-by label cannot tell, since `helm template` prints it too. */
export function helmReleaseOf({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[RELEASE_ANNOTATION];
}
