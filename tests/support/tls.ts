import { assertEquals } from "@std/assert";

/** A private CA, also saved as `ca.pem`, and its certificate for 127.0.0.1. */
export async function certificates(world) {
  const openssl = async (line) =>
    assertEquals((await world.run(line.split(" "), { command: ["openssl"] })).code, 0);
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
  await openssl(`${request} -subj /CN=ca -keyout ca.key -out ca.pem`);
  await openssl(
    `${request} -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key ` +
      "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
  );
  const [key, cert, ca] = ["key", "cert", "ca"].map((name) =>
    Deno.readTextFileSync(world.path(`${name}.pem`))
  );
  return { key, cert, ca };
}
