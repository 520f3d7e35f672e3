import { generate } from "selfsigned";

/** A private CA, also saved as `ca.pem`, and its certificate for 127.0.0.1. */
export async function certificates(world) {
  const issue = async (name, extensions, ca) => {
    const options = { keyType: "ec", algorithm: "sha256", extensions, ca };
    const { private: key, cert } = await generate([{ name: "commonName", value: name }], options);
    return { key, cert };
  };
  const ca = await issue("ca", [{ name: "basicConstraints", cA: true, critical: true }]);
  const loopback = { name: "subjectAltName", altNames: [{ type: 7, ip: "127.0.0.1" }] };
  world.write("ca.pem", ca.cert);
  return { ...await issue("server", [loopback], ca), ca: ca.cert };
}
