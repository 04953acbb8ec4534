# `prefect deploy --all` takes this as it is, given a process work pool named tt-sceneseg.
# `tt-sceneseg serve` deploys it too, with the backend and weights that it finds in place of those below.
name: tt-sceneseg

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

deployments:
  - name: nightly
    description: Every probe, every night. It fails if its backend or its weights are gone.
    entrypoint: flows.nightly.nightly
    parameters:
      backend: card
      weights: hub
    schedules:
      - slug: nightly
        cron: "0 2 * * *"
        timezone: UTC
    work_pool:
      name: tt-sceneseg

  - name: ad-hoc
    description: One run, with the parameters that you choose.
    entrypoint: flows.nightly.nightly
    work_pool:
      name: tt-sceneseg

  - name: compare
    description: Two commits in turns, or two stored runs.
    entrypoint: flows.comparing.compare
    work_pool:
      name: tt-sceneseg

  - name: share
    description: One card's part of a night that is split over hosts. The night starts these itself.
    entrypoint: flows.share.share
    pull: []
    work_pool:
      name: tt-sceneseg
