import type { KubeClient } from "./client.ts";

/** The name under which the API server knows this client. */
export async function whoAmI(client: KubeClient): Promise<string> {
  const review = await client.json<{ status: { userInfo: { username: string } } }>({
    method: "POST",
    path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    body: { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" },
  });
  return review.status.userInfo.username;
}
