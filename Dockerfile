FROM rust:1.95 AS build
WORKDIR /source
COPY . .
# Linked statically, so the image needs nothing but the binary.
RUN cargo rustc --release --locked --package stadion --bin stadion -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /source/target/release/stadion /stadion
USER 65532:65532
ENTRYPOINT ["/stadion"]
