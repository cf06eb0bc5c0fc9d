// The wildcard DNS record: every name under the domain leads to the proxy.
const dns = require("node:dns");
const lookup = dns.lookup;
dns.lookup = (name, ...rest) => lookup(name.endsWith(process.env.DOMAIN) ? process.env.PROXY : name, ...rest);
