//! A call's operands on the host: their values, and the memory that holds them.

use anyhow::{Context, Result, bail, ensure};
use cpu_ref::tensor::{Format, Tensor};
use runtime::backend::{ALIGNMENT, Backend, Buffer, HostMemory};
use runtime::op::{Kind, Operand};

use super::Values;
use crate::mirror::element_of;

/// NaN in every floating-point type. It fills the outputs beforehand, and all that lies between elements.
const POISON: u8 = 0xff;

pub struct Data {
    /// Each address is an offset into the operand's image.
    operands: Vec<Operand>,
    /// As the images hold them.
    pub(super) inputs: Values,
    /// Empty for an operand that is not read.
    images: Vec<Vec<u8>>,
}

/// An operand's format, extents and strides.
fn layout(operand: &Operand) -> Result<(Format, [usize; 4], [usize; 4])> {
    let format = match operand.type_name().parse()? {
        Kind::Float(dtype) => Format::Float(element_of(dtype)),
        Kind::E4m3 => Format::E4m3,
        Kind::E5m2 => Format::E5m2,
        Kind::Bool => Format::Bool,
        Kind::I32 => Format::I32,
        other => bail!("the lab can't make data of {other}"),
    };
    let (mut extents, mut strides) = ([1; 4], [0; 4]);
    for (place, axis) in (4 - operand.axes().len()..).zip(operand.axes()) {
        (extents[place], strides[place]) = (axis.count as usize, axis.stride as usize);
    }
    Ok((format, extents, strides))
}

fn size(operand: &Operand) -> usize {
    operand.address as usize + operand.span() as usize
}

fn zeros(operand: &Operand) -> Result<Tensor> {
    let (_, extents, _) = layout(operand)?;
    Ok(Tensor::new(extents, vec![0.0; extents.iter().product()]))
}

fn load(operand: &Operand, image: &[u8]) -> Result<Tensor> {
    let (format, extents, strides) = layout(operand)?;
    Ok(Tensor::load(format, extents, strides, &image[operand.address as usize..]))
}

fn store(operand: &Operand, values: &Tensor, image: &mut [u8]) -> Result<()> {
    let (format, extents, strides) = layout(operand)?;
    ensure!(values.extents() == extents, "{} has extents {extents:?}, not {:?}", operand.name, values.extents());
    values.store(format, strides, &mut image[operand.address as usize..]);
    Ok(())
}

impl Data {
    pub(super) fn new(operands: Vec<Operand>, mut inputs: Values) -> Result<Self> {
        inputs.resize(operands.len(), None);
        let mut images = Vec::new();
        for (operand, values) in operands.iter().zip(&mut inputs) {
            let mut image = vec![POISON; if operand.is_read() { size(operand) } else { 0 }];
            if operand.is_read() {
                store(
                    operand,
                    values.as_ref().with_context(|| format!("no values for {}", operand.name))?,
                    &mut image,
                )?;
                *values = Some(load(operand, &image)?);
            }
            images.push(image);
        }
        Ok(Self { operands, inputs, images })
    }

    /// Refuses operands whose images and values the host couldn't hold.
    pub(super) fn require_room(operands: &[Operand]) -> Result<()> {
        let elements = |operand: &Operand| operand.axes().iter().map(|axis| axis.count as f64).product::<f64>();
        let bytes = operands.iter().map(|operand| 8.0 * elements(operand) + operand.span() as f64).sum::<f64>();
        Ok(HostMemory::require_room(bytes as u64)?)
    }

    pub(super) fn zeros(operands: &[Operand]) -> Result<Values> {
        operands.iter().map(|operand| zeros(operand).map(Some)).collect()
    }

    pub(super) fn images(&self) -> Vec<&[u8]> {
        self.images.iter().map(Vec::as_slice).collect()
    }

    pub(super) fn image(&self, place: usize) -> Option<&[u8]> {
        self.operands[place].is_read().then_some(&self.images[place])
    }

    /// The values of each output, whose memory `read` copies. An empty one has no values, but is there.
    pub(super) fn outputs(&self, read: &dyn Fn(usize, &mut [u8]) -> Result<()>) -> Result<Values> {
        let output = |(place, operand): (usize, &Operand)| {
            let mut image = vec![0; size(operand)];
            read(place, &mut image).and_then(|()| load(operand, &image))
        };
        let each = self.operands.iter().enumerate();
        each.map(|(place, operand)| operand.access.writes().then(|| output((place, operand))).transpose()).collect()
    }

    /// Has `run` work on copies at the addresses that it is given, and fails if more than the outputs' elements change.
    ///
    /// Unless `tight`, which is for a sanitizer, each copy has a guard at either end.
    pub(super) fn guarded(&self, backend: &Backend, tight: bool, run: &dyn Fn(&[u64]) -> Result<()>) -> Result<Values> {
        let guard = if tight { 0 } else { 4 * ALIGNMENT };
        let before = |place: usize| {
            let mut bytes = vec![POISON; size(&self.operands[place]) + 2 * guard];
            bytes[guard..][..self.images[place].len()].copy_from_slice(&self.images[place]);
            bytes
        };
        let buffers = (0..self.operands.len()).map(|place| backend.upload(&before(place)));
        let buffers = buffers.collect::<runtime::Result<Vec<Buffer>>>()?;
        let address = |(buffer, operand): (&Buffer, &Operand)| buffer.address() + guard as u64 + operand.address;
        run(&buffers.iter().zip(&self.operands).map(address).collect::<Vec<_>>())?;

        for (place, (buffer, operand)) in buffers.iter().zip(&self.operands).enumerate() {
            let (mut was, mut is) = (before(place), vec![0; buffer.bytes()]);
            buffer.read(0, &mut is)?;
            if operand.is_written() {
                let zeros = zeros(operand)?;
                [&mut was, &mut is].into_iter().try_for_each(|bytes| store(operand, &zeros, &mut bytes[guard..]))?;
            }
            ensure!(was == is, "it wrote {} {}", if operand.is_written() { "beside" } else { "to" }, operand.name);
        }
        self.outputs(&|place, bytes| Ok(buffers[place].read(guard, bytes)?))
    }
}
